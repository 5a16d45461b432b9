"""Options of the commands that run a whole federation on this machine."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.options import by_silo

SiloFilesOption = Annotated[
    list[str],
    typer.Option(
        "--silo",
        metavar="NAME=FILE",
        help="A silo and its data file, as in north=north.csv. Repeat it for each silo.",
    ),
]
DeviceOption = Annotated[
    str, typer.Option(metavar="NAME", help="The device to train on: auto, cpu, cuda or cuda:0.")
]


def files_by_silo(arguments: list[str]) -> dict[str, Path]:
    named = by_silo(arguments, "FILE", "zurich.csv")
    # A shell does not expand a ~ that follows the =.
    return {silo: Path(file).expanduser() for silo, file in named.items()}
