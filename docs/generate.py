"""Write the reference pages that come from the code. `make docs` runs this.

reference/commands.md comes wholly from the commands' help texts. In reference/job-file.md, each
table between two markers comes from the fields of the job's schema and their docstrings.
"""

import ast
import inspect
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_origin

import typer
from pydantic import BaseModel

from rescind.commands.options import COORDINATOR_DIR, SILO_DIR
from rescind.main import app
from rescind_learning.spec.job_file import Spec

REFERENCE = Path(__file__).parent / "reference"

Schema = dict[str, Any]

_COMMANDS = """\
# Commands

<!-- `make docs` writes this page from the commands' help texts. Edit those, and not this page. -->

This page lists every command with its arguments and options. `rescind COMMAND --help` prints the
same. For when to use which, see the guides for the [data scientist](../guides/data-scientist.md),
the [operator](../guides/operator.md), the [silo's administrator](../guides/silo.md) and the
[auditor](../guides/auditor.md). [Simulations](simulation.md) covers `demo` and `simulate` in full.

## Output and exit status

Results go to standard output. Progress, notes and errors go to standard error. With `--json`,
standard output is one JSON object, which after an error is
`{"ok": false, "error": ..., "remedy": ...}`.

| Exit status | Meaning |
|---|---|
| 0 | Success |
| 1 | The command failed. A failed verification counts as this |
| 2 | The input was wrong: an option, a job file or a data file |
| 130 | The command was interrupted with Ctrl-C. Run it again to finish |

Where an option has an environment variable, the command line takes precedence. If `XDG_STATE_HOME`
is set, it replaces `~/.local/state` in the defaults below.
"""
_STATE_FOLDERS = {
    folder: f"~/.local/state/rescind/{folder.name}" for folder in (COORDINATOR_DIR, SILO_DIR)
}
"""These defaults depend on the home folder and the environment, and the page must not."""
_MARKED_TABLE = re.compile(r"(<!-- keys: (\S+) -->\n).*?(<!-- end of keys -->)", re.DOTALL)
_TOP = "top"
_EXAMPLE = re.compile(r"(?<=^Example: )rescind .+(?:\n.+)*", re.MULTILINE)


def pages() -> dict[Path, str]:
    """Return what each generated page should hold."""
    job_file = REFERENCE / "job-file.md"
    return {
        REFERENCE / "commands.md": commands_page(),
        job_file: job_file_page(job_file.read_text("utf-8")),
    }


def commands_page() -> str:
    tree = typer.main.get_command(app)
    return "\n\n".join([_COMMANDS.strip(), *_sections(tree, ["rescind"])]) + "\n"


def _sections(command: Any, path: list[str]) -> Iterator[str]:
    """Yield the paragraphs about a command, and then those about its subcommands."""
    name = " ".join(path)
    children = {n: one for n, one in getattr(command, "commands", {}).items() if not one.hidden}
    parameters = [parameter for parameter in command.params if not parameter.hidden]
    yield f"{'#' * max(2, len(path))} `{name}`"
    yield _prose(inspect.cleandoc(command.help or ""))
    if not children:
        usage = [name, *(_usage(p) for p in parameters if p.required or _is_argument(p))]
        optional = any(not p.required and not _is_argument(p) for p in parameters)
        yield f"```text\n{' '.join(usage)}{' [OPTIONS]' * optional}\n```"
    if parameters:
        yield _table(("Argument or option", "Meaning", "Default"), map(_parameter_row, parameters))
    if children:
        rows = (
            (f"[`{child}`](#{'-'.join([*path, child])})", _prose(_summary(one.help or "")))
            for child, one in children.items()
        )
        yield _table(("Command", "What it does"), rows)
    for child, one in children.items():
        yield from _sections(one, [*path, child])


def _summary(help: str) -> str:
    return inspect.cleandoc(help).split("\n\n")[0]


def _prose(help: str) -> str:
    """Set examples as code, and escape what Markdown would take for a tag or for emphasis."""
    text = _EXAMPLE.sub(lambda found: f"`{' '.join(found[0].split())}`", help.replace("\b\n", ""))
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = (re.sub(r"([<*])", r"\\\1", part) for part in parts[::2])
    return "".join(parts)


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _usage(parameter: Any) -> str:
    value = parameter.metavar or parameter.name.upper()
    if _is_argument(parameter):
        return value if parameter.required or value.startswith("[") else f"[{value}]"
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {value}"


def _parameter_row(parameter: Any) -> tuple[str, str, str]:
    meaning = _prose(parameter.help or "")
    if parameter.envvar:
        names = [parameter.envvar] if isinstance(parameter.envvar, str) else parameter.envvar
        meaning += f" Environment variable: {' or '.join(f'`{name}`' for name in names)}."
    default = parameter.default
    if parameter.required:
        shown = "Required"
    elif default is None or default is False:
        shown = ""
    else:
        shown = f"`{_STATE_FOLDERS.get(default, default)}`"
    return f"`{_usage(parameter)}`", meaning, shown


class Key(NamedTuple):
    """One row of the tables of job keys."""

    path: str
    type: str
    default: str
    meaning: str


def job_file_page(page: str) -> str:
    """Fill in the marked tables: one for the top-level keys, and one for each section."""
    tables: dict[str, list[Key]] = {}
    for key in job_keys():
        section, dot, _ = key.path.partition(".")
        tables.setdefault(section if dot else _TOP, []).append(key)
    marked = [section for _, section, _ in _MARKED_TABLE.findall(page)]
    if sorted(marked) != sorted(tables):
        sys.exit(f"job-file.md must have one `<!-- keys: NAME -->` for each of {sorted(tables)}.")

    def filled(found: re.Match[str]) -> str:
        rows = ((f"`{key.path}`", *key[1:]) for key in tables[found[2]])
        table = _table(("Key", "Type and limits", "Default", "Meaning"), rows)
        return f"{found[1]}\n{table}\n\n{found[3]}"

    return _MARKED_TABLE.sub(filled, page)


def job_keys(model: type[BaseModel] = Spec, prefix: str = "") -> Iterator[Key]:
    """Yield every key, each section followed by the keys within it."""
    schemas, docstrings = model.model_json_schema()["properties"], _field_docstrings(model)
    for name, field in model.model_fields.items():
        meaning, _, described = docstrings.get(name, "").partition(" Default: ")
        default = "Required" if field.is_required() else _default(field.default, described)
        yield Key(prefix + name, _type(schemas[name]), default, meaning)
        for part in (field.annotation, *get_args(field.annotation)):
            # Users write nothing inside `backbone`, and an attribute has the keys of a feature.
            listed = name not in ("backbone", "attributes")
            if inspect.isclass(part) and issubclass(part, BaseModel) and listed:
                by_name = "NAME." * (get_origin(field.annotation) is dict)
                yield from job_keys(part, f"{prefix}{name}.{by_name}")


def _field_docstrings(model: type[BaseModel]) -> dict[str, str]:
    """Read them from the source. Pydantic could, but then every command would pay for it."""
    body = ast.parse(inspect.getsource(model)).body[0].body
    return {
        field.target.id: " ".join(following.value.value.split())
        for field, following in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr)
    }


def _default(value: object, described: str) -> str:
    if described:
        return described[0].upper() + described[1:].removesuffix(".")
    if isinstance(value, str):
        return f"`{value}`"
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    if isinstance(value, int | float):
        return _number(value)
    if isinstance(value, tuple) and value:
        return f"`[{', '.join(map(_number, value))}]`"
    return ""


def _type(schema: Schema) -> str:
    """Say in words what a JSON schema accepts."""
    match schema:
        case {"anyOf": choices}:
            return " or ".join(
                dict.fromkeys(_type(one) for one in choices if one != {"type": "null"})
            )
        case {"$ref": _}:
            return "section"
        case {"enum": values}:
            return ", ".join(f"`{value}`" for value in values)
        case {"pattern": "^[0-9a-f]{64}$"}:
            return "64 hexadecimal digits"
        case {"type": "string", "maxLength": longest}:
            return f"text of up to {longest:,} characters"
        case {"type": "boolean"}:
            return "`true`, `false`"
        case {"type": "string"}:
            return "text"
        case {"type": "integer" | "number" as kind}:
            return ("whole number" if kind == "integer" else "number") + _limits(schema)
        case {"type": "array", "prefixItems": [{"format": "date"}, _]}:
            return "list of 2 dates"
        case {"type": "array", "prefixItems": items} if not _limits(items[0]):
            return f"list of {len(items)} {_type(items[0])}s"
        case {"type": "array", "prefixItems": items}:
            return f"list of {len(items)}, each a {_type(items[0])}"
        case {"type": "array", "items": {"type": "string"}}:
            return "list"
        case {"type": "array", "items": item, "minItems": fewest, "maxItems": most}:
            return f"list of {fewest} to {most}, each a {_type(item)}"
        case {"type": "array", "items": {"type": "number"}}:
            return "list of numbers"
        case {"type": "object", "additionalProperties": value}:
            return f"for each name, a {_type(value)}"
    raise ValueError(f"_type in docs/generate.py has no words for {schema}")


def _limits(schema: Schema) -> str:
    words = {
        "minimum": " from {}",
        "exclusiveMinimum": " above {}, up",
        "maximum": " to {}",
        "exclusiveMaximum": " to just under {}",
        "multipleOf": ", a multiple of {}",
    }
    return "".join(text.format(_number(schema[k])) for k, text in words.items() if k in schema)


def _number(value: float) -> str:
    return f"{int(value):,}" if value == int(value) else f"{value:g}".replace("e-0", "e-")


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    def line(cells: tuple[str, ...]) -> str:
        escaped = (" ".join(cell.split()).replace("|", r"\|") for cell in cells)
        return f"| {' | '.join(escaped)} |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
