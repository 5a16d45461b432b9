"""Opening the silo's state for a command, and telling the coordinator what the command changed."""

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
    str | None,
    typer.Option(
        "--dataset",
        metavar="NAME",
        help="The dataset's name. It is needed only if several are registered.",
    ),
]


def administrator(folder: Path) -> "Administrator":
    from rescind_silo.admin.actions import Administrator
    from rescind_silo.storage.state_dir import StateDir

    return Administrator(StateDir.open(folder))


def sync_ledger(state_dir: "StateDir") -> None:
    """Send new ledger entries to the coordinator, if it can be reached.

    A failure is only a note: the entries already hold at this silo, and the agent sends them later.
    """
    from rescind_silo.client.rpc import announce

    try:
        asyncio.run(announce(state_dir))
    except RescindError as error:
        note(f"Note: it is recorded here, and the agent will pass it on. {error.cause}")


def chosen_dataset(state_dir: "StateDir", named: str | None) -> str:
    """Return the dataset that --dataset names, or the only one that is registered."""
    datasets = list(state_dir.settings().datasets)
    if named in datasets or (named is None and len(datasets) == 1):
        return named or datasets[0]
    if not datasets:
        raise InputError("No dataset is registered.", "Run `rescind silo register` first.")
    raise InputError(
        "It is not clear which dataset you mean.", f"Give --dataset one of {', '.join(datasets)}."
    )


def approved_job(state_dir: "StateDir", job: str) -> str | None:
    """Return the digest of an approved job. Of several with one name, it is the latest."""
    with state_dir.journal.open() as ledger:
        named = [digest for digest, one in ledger.approvals.items() if job in (digest, one.job)]
    return named[-1] if named else None
