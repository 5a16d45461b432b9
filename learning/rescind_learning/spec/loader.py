"""Reading a job file, and the pretrained weights that it names."""

from pathlib import Path

from rescind_core.errors import InputError
from rescind_core.file_errors import explained
from rescind_crypto.hashing import content_digest
from rescind_learning.spec.job_file import Spec
from rescind_learning.spec.yaml_file import parse_yaml, read_yaml


def read_job_file(path: Path) -> Spec:
    return read_yaml(path, Spec, "job", "docs/reference/job-file.md")


def parse_job(text: str) -> Spec:
    return parse_yaml(text, "The job file", Spec, "job", "docs/reference/job-file.md")


def read_pretrained(spec: Spec, job_file: Path) -> tuple[Spec, bytes | None]:
    """Return the weights, and the spec with their digest in it."""
    if (named := spec.model.pretrained) is None:
        return spec, None
    path = job_file.parent / Path(named.file).expanduser()
    with explained(path):
        weights = path.read_bytes()
    if named.sha256 not in (None, digest := content_digest(weights)):
        raise InputError(
            f"{path} has the SHA-256 {digest}, and not that of model.pretrained.",
            "Get the file again, or correct model.pretrained.sha256.",
        )
    pinned = named.model_copy(update={"sha256": digest})
    model = spec.model.model_copy(update={"pretrained": pinned})
    return spec.model_copy(update={"model": model}), weights
