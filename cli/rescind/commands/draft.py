"""`rescind draft`."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.output.terminal import errors_explained, note, say


def draft(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="The data, or a site file that says where and how to read it."
        ),
    ],
    label: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column to predict. By default, the last one."),
    ] = None,
    person: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that holds each person's id.")
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="For survival: the column with the follow-up time. --label then names the event.",
        ),
    ] = None,
) -> None:
    """Draft the data, model and refresh sections of a job file from a data file.

    It prints YAML and sends nothing. The draft's ranges and categories come from the data and have
    no privacy protection, and every party sees a job. So replace them with what is known beforehand
    before you share it.
    """
    from rescind_learning.data import drafting
    from rescind_learning.data.sources.site import locate

    with errors_explained():
        say(drafting.draft(locate(file), label=label, person=person, time=time))
    note(f"Warning: {drafting.WARNING}")
