"""`rescind plan`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.options import PluginOption, by_silo
from rescind.output.terminal import (
    JsonOption,
    errors_explained,
    say,
    say_json,
)
from rescind_core.errors import InputError


def plan(
    job: Annotated[Path, typer.Argument(metavar="JOB.yaml", help="The job file.")],
    silos: Annotated[
        list[str],
        typer.Option(
            "--silo",
            metavar="NAME=PERSONS",
            help="A silo and roughly how many persons it has, as in north=1200. Repeat it for "
            "each silo.",
        ),
    ],
    plugin: PluginOption = None,
    as_json: JsonOption = False,
) -> None:
    """Preview a job's privacy budget, noise and traffic.

    It shows how the job's budget is split between training, evaluation and later erasures, how
    much noise that takes, and what refreshes add to it.
    It reads no data and needs no coordinator.
    """
    from rescind.api import planning

    with errors_explained(as_json=as_json):
        named = by_silo(silos, "PERSONS", "1200")
        sizes = {name: _size(name, text) for name, text in named.items()}
        found = planning.plan(job, sizes, plugin=plugin)
    if as_json:
        say_json(found.model_dump())
    else:
        say(str(found))


def _size(silo: str, text: str) -> int:
    if not re.fullmatch("[0-9]{1,8}", text) or int(text) == 0:
        raise InputError(
            f"--silo {silo}={text} gives no number of persons.",
            f"Write it in plain digits, as --silo {silo}=1200. `rescind check` counts them.",
        )
    return int(text)
