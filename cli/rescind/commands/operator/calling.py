"""What the operator's commands share: their arguments, and their way to the Python API."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rescind.api.operator import Operator

JobArgument = Annotated[str, typer.Argument(metavar="JOB", help="The job's name or digest.")]
AccessOption = Annotated[
    Path,
    typer.Option(
        "--dir",
        "--credential",
        metavar="PATH",
        envvar=["RESCIND_CREDENTIAL", "RESCIND_DIR"],
        help="The coordinator's state folder, or the file of your personal credential.",
    ),
]


def operator_at(access: Path) -> "Operator":
    from rescind.api.operator import Operator  # Only the command that runs waits for gRPC.

    return Operator(access)
