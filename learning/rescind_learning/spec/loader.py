"""Reading a job file."""

from pathlib import Path

from rescind_learning.spec.job_file import Spec
from rescind_learning.spec.yaml_file import parse_yaml, read_yaml


def read_job_file(path: Path) -> Spec:
    return read_yaml(path, Spec, "job", "docs/reference/job-file.md")


def parse_job(text: str) -> Spec:
    return parse_yaml(text, "The job file", Spec, "job", "docs/reference/job-file.md")
