"""Reading the pretrained weights that a job file names, and pinning them by their digest."""

from pathlib import Path

from rescind_core.errors import InputError
from rescind_core.file_errors import explained
from rescind_crypto.hashing import content_digest
from rescind_learning.spec.job_file import Spec


def read_pretrained(spec: Spec, job_file: Path) -> tuple[Spec, bytes | None]:
    """Return the weights, and the spec with their digest in it."""
    model, pinned = spec.model, dict[str, object]()
    if model.name:
        from rescind_learning.models.pretrained.download import download  # It imports torch.

        pinned["backbone"], weights = download(model.name, job_file.parent, spec.data)
        source, key = f"The model {model.name}", "model"
        pinned["sha256"] = digest = content_digest(weights)
    elif model.pretrained:
        path = job_file.parent / Path(model.pretrained.file).expanduser()
        with explained(path):
            weights = path.read_bytes()
        source, key, digest = str(path), "model.pretrained", content_digest(weights)
        pinned["pretrained"] = model.pretrained.model_copy(update={"sha256": digest})
    else:
        return spec, None
    if model.brought_weights not in (None, digest):
        raise InputError(
            f"{source} has the SHA-256 {digest}, and {key}.sha256 is {model.brought_weights}.",
            f"Get the weights that were agreed on, or correct {key}.sha256.",
        )
    return spec.model_copy(update={"model": model.model_copy(update=pinned)}), weights
