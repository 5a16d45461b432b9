"""`rescind draft`."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.output.terminal import errors_explained, note, say


def draft(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="What to predict. Else the last column.")
    ] = None,
    person: Annotated[str | None, typer.Option(metavar="COLUMN", help="The person's id.")] = None,
) -> None:
    """Draft a job's data section from a file, for review. It sends nothing."""
    from rescind_learning.data import drafting
    from rescind_learning.data.sources.site import locate

    with errors_explained():
        say(drafting.draft(locate(file), label=label, person=person))
    note(f"Warning: {drafting.WARNING}")
