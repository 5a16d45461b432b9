"""What the silo's commands begin and end with."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rescind.output.terminal import note
from rescind_core.errors import InputError, RescindError

if TYPE_CHECKING:
    from rescind_silo.admin.actions import Administrator
    from rescind_silo.storage.state_dir import StateDir

DatasetOption = Annotated[
    str | None, typer.Option("--dataset", metavar="NAME", help="If several are registered.")
]


def administrator(folder: Path) -> "Administrator":
    from rescind_silo.admin.actions import Administrator
    from rescind_silo.storage.state_dir import StateDir

    return Administrator(StateDir.open(folder))


def hand_over(state_dir: "StateDir") -> None:
    """What is in the ledger holds here at once, whether or not the coordinator hears of it now."""
    from rescind_silo.client.rpc import announce

    try:
        asyncio.run(announce(state_dir))
    except RescindError as error:
        note(f"Note: it is recorded here, and the agent will pass it on. {error.cause}")


def the_dataset(state_dir: "StateDir", named: str | None) -> str:
    datasets = list(state_dir.settings().datasets)
    if named in datasets or (named is None and len(datasets) == 1):
        return named or datasets[0]
    if not datasets:
        raise InputError("No dataset is registered.", "Run `rescind silo register` first.")
    raise InputError(
        "It is not clear which dataset you mean.", f"Give --dataset one of {', '.join(datasets)}."
    )
