"""Reading a YAML file into a document, with every problem reported at once."""

import io
from pathlib import Path
from typing import TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from rescind_core.errors import InputError
from rescind_core.file_errors import explained
from rescind_core.schema import Document
from rescind_learning.spec.fields import Place, ValueErrorAt

T = TypeVar("T", bound=Document)
LARGEST_FILE = 1_000_000


class _TextLoader(yaml.BaseLoader):
    """Loads every scalar as text, for its field to convert.

    YAML's own rules would read `no` as false, and `1e-5` as a string.
    """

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


class InvalidFileError(InputError):
    def __init__(self, cause: str, remedy: str, problems: list[tuple[int, str]]) -> None:
        super().__init__(cause, remedy)
        self.problems = problems
        """Each problem, as (line, text)."""


def read_yaml(path: Path, kind: type[T], what: str, manual: str) -> T:
    with explained(path), path.open(encoding="utf-8-sig") as file:
        return parse_yaml(file.read(LARGEST_FILE + 1), str(path), kind, what, manual)


def parse_yaml(text: str, name: str, kind: type[T], what: str, manual: str) -> T:
    too_large = InputError(
        f"{name} is too large or too deeply nested: the limit is {LARGEST_FILE:,} characters.",
        f"If it is the right {what}, list fewer features, categories or tokens in it.",
    )
    if len(text) > LARGEST_FILE:
        raise too_large
    try:
        stream = io.StringIO(text)
        stream.name = name
        loader = _TextLoader(stream)
        if (root := loader.get_single_node()) and _size(root, {}) > LARGEST_FILE:
            raise too_large
        content = root and loader.construct_document(root)
    except RecursionError:
        raise too_large from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InvalidFileError(
            f"{name} is not valid YAML: {error}",
            "Correct that line. Indent with spaces, and quote a value that holds : ? # or ,",
            [(mark.line + 1 if mark else 1, getattr(error, "problem", None) or str(error))],
        ) from None
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        problems = [(_line(root, _place(one)), _describe(one)) for one in error.errors()[:100]]
        listed = "".join(f"\n  {problem} (line {line})" for line, problem in problems)
        raise InvalidFileError(
            f"{name} is not a valid {what}:{listed}",
            f"Correct these keys; {manual} describes each one.",
            problems,
        ) from None


def _size(node: yaml.Node, known: dict[int, int]) -> int:
    """Return a node's size with every alias expanded, so that a YAML bomb is refused."""
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1
    if id(node) not in known:
        mapping = isinstance(node, yaml.MappingNode)
        children = [part for pair in node.value for part in pair] if mapping else node.value
        known[id(node)] = 1 + sum(_size(child, known) for child in children)
    return known[id(node)]


def line_of(text: str, place: Place) -> int:
    """Return the line of a place in a file that has been parsed before."""
    return _line(yaml.compose(text, _TextLoader), place)


def _line(node: yaml.Node | None, place: Place) -> int:
    """Return the line of the innermost part of this place that the file has."""
    line = 0
    for key in place:
        if isinstance(node, yaml.MappingNode):
            found = [(name, value) for name, value in node.value if name.value == key]
        elif isinstance(node, yaml.SequenceNode):
            found = [(item, item) for n, item in enumerate(node.value) if key in (n, item.value)]
        else:
            break
        if not found:
            break
        line, node = found[0][0].start_mark.line, found[0][1]
    return line + 1


def _place(problem: ErrorDetails) -> Place:
    error = problem.get("ctx", {}).get("error")
    return (*problem["loc"], *(error.place if isinstance(error, ValueErrorAt) else ()))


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
        case "value_error":  # A message about the whole file names its keys itself.
            return f"{place}: " * bool(problem["loc"]) + str(problem["ctx"]["error"])
    found = f", not {problem['input']!r}" if isinstance(problem["input"], str) else ""
    return f"{place}: {problem['msg'].removeprefix('Input ')}{found}"
