"""Reading a job file, and writing one."""

from pathlib import Path

import yaml

from rescind_learning.spec.job_file import Spec
from rescind_learning.spec.yaml_file import parse_yaml, read_yaml


def read_job_file(path: Path) -> Spec:
    return read_yaml(path, Spec, "job", "docs/reference/job-file.md")


def parse_job(text: str) -> Spec:
    return parse_yaml(text, "The job file", Spec, "job", "docs/reference/job-file.md")


def as_yaml(spec: Spec) -> str:
    """Return a job file that `parse_job` reads as the same job. It leaves out every default."""
    content = spec.model_dump(mode="json", exclude_defaults=True)
    content["privacy"] = content["privacy"] or "none"
    classes = spec.data.label.classes
    if classes and all(values == (name,) for name, values in classes.items()):
        content["data"]["label"]["classes"] = list(classes)
    return yaml.dump(content, Dumper=_Writer, sort_keys=False, allow_unicode=True, width=100)


class _Writer(yaml.SafeDumper):
    """Writes as a person would: a list or a small section on one line, and 4 in place of 4.0."""

    def represent_data(self, data: object) -> yaml.Node:
        if isinstance(data, float) and data.is_integer() and abs(data) < 1e15:
            data = int(data)
        node = super().represent_data(data)
        if isinstance(node, yaml.CollectionNode):
            node.flow_style = isinstance(data, list) or _is_small(data)
        elif not node.value.isprintable():
            node.style = '"'  # type: ignore[attr-defined]
        return node


def _is_small(section: object) -> bool:
    return (
        isinstance(section, dict)
        and len(repr(section)) <= 80
        and not any(isinstance(value, dict) for value in section.values())
    )
