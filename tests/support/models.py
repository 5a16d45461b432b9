"""Plug-ins and model folders made by hand."""

import textwrap

from rescind_crypto.hashing import content_digest
from rescind_crypto.identity import Identity
from rescind_learning.bundle.files import bundle_files
from rescind_learning.models import initial_weights
from rescind_learning.models.factory import build_network, make_initial_weights
from rescind_learning.models.layout import ModelFiles

SIGNER = Identity(bytes(32))


def plugin(returns, above="", **keys):
    """Return the code of a plug-in whose `build` returns this, and its `model` section."""
    code = f"import torch\nfrom torch import nn\n{textwrap.dedent(above)}\n"
    code = f"{code}def build(shape, outputs):\n    return {returns}\n".encode()
    return code, {
        "kind": "plugin",
        "plugin": {"name": "ours", "sha256": content_digest(code)},
        **keys,
    }


def write_bundle(folder, spec, weights=None, *, code=None, shards=1):
    start = (
        make_initial_weights(spec.model, spec.data, code, None)
        if spec.model.has_initial_weights_file
        else None
    )
    network = build_network(spec.model, spec.data, shards, ModelFiles(code=code, start=start))
    files = bundle_files(
        spec,
        network.serialise(network.current() if weights is None else weights),
        frozen=start and initial_weights.frozen_part(network.members[0], start),
        shards=shards,
        lineage=[],
        card=b"# A card\n",
        signer=SIGNER,
    )
    folder.mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder
