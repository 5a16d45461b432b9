"""Reading the pretrained weights that a job file names, and pinning them by their digest."""

import re
import tempfile
from functools import partial
from pathlib import Path

import safetensors

from rescind_core.errors import InputError
from rescind_core.file_errors import explained
from rescind_crypto.hashing import content_digest
from rescind_learning.models.pretrained.libraries import Extra, library
from rescind_learning.spec.backbone import Backbone
from rescind_learning.spec.job_file import Spec

_HUB_NAME = re.compile(r"([A-Za-z0-9][\w.-]{0,95}/)?[A-Za-z0-9][\w.-]{0,95}", re.ASCII)
_HUB_FILES = ["model.safetensors", "config.json", "1_Pooling/config.json", "tokenizer.json"]
_LARGEST_DOWNLOAD = 2 << 30
_FROM_YOUR_MACHINE = (
    "submit the job from a machine that has the model, with `rescind operator submit` or in Python"
)


def read_pretrained(spec: Spec, job_file: Path) -> tuple[Spec, bytes | None]:
    """Return the weights, and the spec with their digest in it. It reads any path that is named."""
    model = spec.model
    if model.name:
        return _download(spec, model.name, job_file.parent)
    if not model.pretrained:
        return spec, None
    path = job_file.parent / Path(model.pretrained.file).expanduser()
    with explained(path):
        weights = path.read_bytes()
    return pin(spec, str(path), content_digest(weights)), weights


def fetch_pretrained(spec: Spec) -> tuple[Spec, bytes]:
    """Like `read_pretrained`, for a job file from a remote user: `model.name` is never a folder.

    It uses no token of this machine's, and leaves no copy in the hub's cache.
    """
    if not _HUB_NAME.fullmatch(name := spec.model.name or ""):
        raise InputError(
            f"model.name {name!r} is not a name on the Hugging Face Hub, and the coordinator reads "
            "no folder of its own for a job.",
            f"Give a name such as timm/resnet18.a1_in1k, or {_FROM_YOUR_MACHINE}.",
        )
    extra: Extra = "text" if spec.data.text else "vision"
    download = partial(library("huggingface_hub", extra).snapshot_download, name, token=False)
    library("huggingface_hub.utils", extra).disable_progress_bars()
    with tempfile.TemporaryDirectory() as folder:
        options = {"allow_patterns": _HUB_FILES, "cache_dir": Path(folder, ".cache")}
        try:
            files = download(dry_run=True, **options)
            if sum(file.file_size for file in files) > _LARGEST_DOWNLOAD:
                raise ValueError(f"it is larger than {_LARGEST_DOWNLOAD >> 30} GiB")
            if not any(file.filename == _HUB_FILES[0] for file in files):
                raise ValueError(f"it has no {_HUB_FILES[0]}")
            download(revision=files[0].commit_hash, local_dir=Path(folder, name), **options)
        except Exception as error:  # The library's errors have no common base.
            why = next(iter(str(error).strip().splitlines()), type(error).__name__)
            raise InputError(
                f"The coordinator cannot fetch {name!r} from the Hugging Face Hub: {why}",
                f"Correct model.name: it needs a public model with a {_HUB_FILES[0]}. Or "
                f"{_FROM_YOUR_MACHINE}.",
            ) from None
        return _download(spec, name, Path(folder))


def pin(spec: Spec, source: str, digest: str, backbone: Backbone | None = None) -> Spec:
    """Return the spec with the digest of its weights. Refuse it if it names another."""
    model = spec.model
    key = "model.pretrained.sha256" if model.pretrained else "model.sha256"
    if model.brought_weights not in (None, digest):
        raise InputError(
            f"{source} has the SHA-256 {digest}, and {key} is {model.brought_weights}.",
            f"Get the weights that were agreed on, or correct {key}.",
        )
    pinned: dict[str, object] = (
        {"pretrained": model.pretrained.model_copy(update={"sha256": digest})}
        if model.pretrained
        else {"sha256": digest, "backbone": backbone}
    )
    return spec.model_copy(update={"model": model.model_copy(update=pinned)})


def require_safetensors(weights: bytes) -> None:
    """Refuse any other file. One such as a model's ZIP could hide weights from every check."""
    try:
        is_valid = bool(safetensors.deserialize(weights))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError:
        is_valid = False
    if not is_valid:
        raise InputError(
            "The pretrained weights are not a safetensors file.",
            "Write it with safetensors.torch.save_model(module, FILE). Pickles are never opened.",
        )


def _download(spec: Spec, name: str, beside: Path) -> tuple[Spec, bytes]:
    from rescind_learning.models.pretrained.download import download  # It imports torch.

    backbone, weights = download(name, beside, spec.data)
    return pin(spec, f"The model {name}", content_digest(weights), backbone), weights
