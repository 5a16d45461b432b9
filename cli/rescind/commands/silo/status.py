"""`rescind silo status`."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.options import SILO_DIR, StateOption
from rescind.commands.silo.calling import as_dict, opened
from rescind.output.terminal import JsonOption, errors_explained, say, say_json


def status(
    model: Annotated[
        Path | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="A model's folder or ZIP file, to be told whether it is still the current one.",
        ),
    ] = None,
    folder: StateOption = SILO_DIR,
    as_json: JsonOption = False,
) -> None:
    """Show this silo's data, budgets, jobs, requests and copies of models.

    It also shows whether the agent is connected, and which jobs and proposals await your answer.
    Its counts of persons are exact, so keep them at this site.
    """
    with errors_explained(as_json=as_json):
        found = opened(folder).status(model=model)
    if as_json:
        say_json(
            as_dict(found) | {"datasets": [as_dict(b) | {"left": b.left} for b in found.datasets]}
        )
    else:
        say(str(found))
