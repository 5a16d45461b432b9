"""Printing: results go to standard output, and notes, progress and errors to standard error."""

import json
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Annotated

import typer
from rich.cells import cell_len, set_cell_size

from rescind_core.errors import InputError, RescindError
from rescind_core.file_errors import explaining

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
ShowProgress = Callable[[str, int, int], None]
"""Takes a stage, how much of it is done, and its total: zero if it has none."""


def say(text: str = "") -> None:
    print(plain(text))


def say_paragraph(text: str) -> None:
    say(paragraph(text))


def paragraph(text: str) -> str:
    return textwrap.fill(
        text,
        88,
        initial_indent="  ",
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def say_json(result: Mapping[str, object]) -> None:
    print(json.dumps(result, allow_nan=False))


def say_table(*rows: Sequence[str]) -> None:
    for line in aligned(rows):
        say(line)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "   ".join(map(set_cell_size, row, widths)).rstrip() for row in cells]


def say_section(title: str, rows: Sequence[Sequence[str]]) -> None:
    """Print a table under a title, or nothing if it has no rows."""
    if rows:
        say(f"\n{title}")
        say_table(*rows)


def note(text: str) -> None:
    print(plain(text), file=sys.stderr)


@contextmanager
def errors_explained(*, as_json: bool = False) -> Iterator[None]:
    """Turn an error into its cause, its remedy and an exit status, in place of a traceback."""
    try:
        with explaining():
            yield
    except KeyboardInterrupt:
        note("Stopped. The command may not have finished: run it again to complete it.")
        raise typer.Exit(130) from None
    except RescindError as error:
        note(f"Error: {error}")
        if as_json:
            say_json({"ok": False, "error": error.cause, "remedy": error.remedy})
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None


@contextmanager
def live_progress(*, shown: bool = True) -> Iterator[ShowProgress]:
    """Draw bars in a terminal or a notebook, and write a line for each step anywhere else."""
    from rescind.output import progress

    with progress.drawn() if shown else nullcontext(lambda *_: None) as show:
        yield show


def plain(text: str) -> str:
    """Escape control characters, so that a cell quoted in a message cannot drive the terminal."""
    return "".join(c if c.isprintable() or c in "\n\u200c\u200d" else ascii(c)[1:-1] for c in text)
