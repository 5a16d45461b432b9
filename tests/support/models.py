"""Plug-ins and model folders made by hand."""

import os
import textwrap
from pathlib import Path

import pytest

from rescind_core.errors import InputError
from rescind_crypto.hashing import content_digest
from rescind_crypto.identity import Identity
from rescind_learning.bundle.files import bundle_files
from rescind_learning.job.pretrained import read_pretrained
from rescind_learning.models import initial_weights
from rescind_learning.models.factory import build_network, make_initial_weights
from rescind_learning.models.layout import ModelFiles
from rescind_learning.models.pretrained.libraries import library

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


def write_bundle(folder, spec, weights=None, *, code=None, shards=1, pretrained=None):
    start = (
        make_initial_weights(spec.model, spec.data, code, pretrained)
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


def from_the_hub(spec):
    try:
        return read_pretrained(spec, Path("job.yaml"))
    except InputError as error:
        if "cannot be fetched" in error.cause and "CI" not in os.environ:
            pytest.skip("the Hugging Face Hub cannot be reached")
        raise


def tiny_bert(folder):
    """Write a text encoder with random weights that knows the words a, b and c."""
    transformers, tokenizers = library("transformers", "text"), library("tokenizers", "text")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=5, num_hidden_layers=1, **sizes)
    transformers.BertModel(config).save_pretrained(folder)
    words = {word: number for number, word in enumerate(["[PAD]", "[UNK]", "a", "b", "c"])}
    tokeniser = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "[UNK]"))
    tokeniser.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokeniser.save(str(folder / "tokenizer.json"))
    return folder
