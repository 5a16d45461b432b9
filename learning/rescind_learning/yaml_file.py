"""Reading a file that a person wrote, with every problem reported at once."""

from pathlib import Path
from typing import TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from rescind_crypto.errors import InputError
from rescind_crypto.schema import Document
from rescind_learning.reading import explained

T = TypeVar("T", bound=Document)


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as text for its field to read, so `no` is a word and `1e-5` a number."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:  # type: ignore[type-arg]
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"the key {key.value!r} stands twice", problem_mark=key.start_mark
                )
            seen.add(key.value)
        return mapping


def read_yaml(path: Path, kind: type[T], what: str, manual: str) -> T:
    with explained(path), path.open(encoding="utf-8-sig") as file:
        try:
            content = yaml.load(file, _TextLoader)  # noqa: S506 - builds text, lists and maps only.
        except yaml.YAMLError as error:
            raise InputError(
                f"{path} is not valid YAML: {error}",
                "Correct that line. Indent with spaces, and quote a value that holds : ? # or ,",
            ) from None
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        problems = "".join(f"\n  {_describe(problem)}" for problem in error.errors())
        raise InputError(
            f"{path} is not a valid {what}:{problems}",
            f"Correct these keys; {manual} describes each one.",
        ) from None


def _describe(problem: ErrorDetails) -> str:
    place = ".".join(map(str, problem["loc"])) or "the file"
    match problem["type"]:
        case "extra_forbidden":
            return f"{place}: unknown key; check its spelling and indentation, or remove it"
        case "missing":
            return f"{place}: required, but missing"
        case "model_type" | "dict_type":
            return f"{place}: should hold keys with values, such as `key: value`"
        case "tuple_type":
            return f"{place}: should be a list, such as [a, b]"
        case "too_short":
            return f"{place}: should list at least {problem['ctx']['min_length']}"
        case "too_long":
            return f"{place}: should list at most {problem['ctx']['max_length']}"
        case "value_error":
            return f"{place}: {problem['ctx']['error']}"
    found = f", not {problem['input']!r}" if isinstance(problem["input"], str) else ""
    return f"{place}: {problem['msg'].removeprefix('Input ')}{found}"
