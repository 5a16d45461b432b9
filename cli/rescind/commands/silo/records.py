"""Reading, exporting, backing up and restoring a silo's records."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rescind import backups
from rescind.commands.options import (
    SILO_DIR,
    OutOption,
    StateOption,
    require_new,
    write_out,
)
from rescind.commands.silo import local_state, requests
from rescind.output.terminal import errors_explained, say, say_table
from rescind_core import clock
from rescind_core.errors import InputError

if TYPE_CHECKING:
    from rescind_ledger.entries.chain import Entry
    from rescind_silo.storage.state_dir import StateDir

_SHOWN = ("dataset", "job", "purpose", "reason", "peer", "silo", "request", "command", "code")


def ledger(
    last: Annotated[
        int, typer.Option(metavar="N", min=1, help="How many of the latest entries to show.")
    ] = 50,
    folder: StateOption = SILO_DIR,
) -> None:
    """Show the latest entries of this silo's ledger.

    The ledger is the signed record of every approval, privacy charge, request and refusal. `rescind
    silo export` writes all of it, with a report.
    """
    from rescind_ledger.entries.chain import read_record

    with errors_explained():
        state_dir = local_state.administrator(folder).state_dir
        with state_dir.journal.open() as ledger:
            lines = state_dir.journal.text(after=max(0, len(ledger.heads) - last)).splitlines()
    records = (read_record(line, state_dir.identity.public) for line in lines)
    say_table(
        *(
            (str(r.head.seq), f"{r.time:%Y-%m-%d %H:%M:%S}", r.entry.kind, _details(r.entry))
            for r in records
        )
    )


def export(out: OutOption, folder: StateOption = SILO_DIR) -> None:
    """Write this silo's own compliance export.

    It holds the ledger, the approved jobs, the erasure certificates and a PDF report, and `rescind
    verify` checks it. It needs no coordinator.
    """
    from rescind_ledger.export import layout as layout
    from rescind_ledger.export.tables import certificate_files
    from rescind_report import completed
    from rescind_silo.erasure import receipts

    with errors_explained():
        require_new(out)
        state_dir = local_state.administrator(folder).state_dir
        with state_dir.journal.open() as ledger:
            files = {layout.ledger_file(state_dir.name): state_dir.journal.text()}
            files |= {layout.job_file(job): state_dir.job_document(job) for job in ledger.approvals}
            files |= certificate_files(receipts.certificates_in(state_dir))
        now = clock.now()
        write_out(out, completed(files, state_dir.identity, now, state_dir.name))
    say(f"Wrote {out}. Its report is report.pdf, and `rescind verify` checks it all.")


def backup(
    out: Annotated[Path, typer.Argument(metavar="FILE.zip", help="The new file to write.")],
    folder: StateOption = SILO_DIR,
) -> None:
    """Write this silo's state to one file.

    It works whether the agent is running or stopped. The file holds the silo's private keys, and no
    rows of data.
    """
    from rescind_silo.admin import backup as silo_backup

    with errors_explained():
        require_new(out)
        backups.write_backup(
            out, "silo", silo_backup.back_up(local_state.administrator(folder).state_dir)
        )
    say(f"Wrote {out}. It holds this silo's private keys, and no rows.")


def restore(
    file: Annotated[
        Path, typer.Argument(metavar="FILE.zip", help="A file from `rescind silo backup`.")
    ],
    anchor: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="The anchor's folder, if it has moved since the backup."
        ),
    ] = None,
    lost: Annotated[
        bool,
        typer.Option(
            "--anchor-lost",
            help="Restore although the anchor is lost, and trust that the coordinator's copy of "
            "the ledger is complete.",
        ),
    ] = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Create a new state folder from a backup.

    It then recovers the ledger entries that came after the backup, from the coordinator and from
    the anchor: the copy of the ledger that `rescind silo join` set up outside the state folder.
    """
    from rescind_silo.admin import backup as silo_backup

    with errors_explained():
        backups.require_no_state(folder)
        files = backups.read_backup(file, "silo")
        _reconcile(silo_backup.restore(files, folder, anchor, anchor_lost=lost))
    say("Never start an agent from the earlier folder again: the two would cut each other off.")
    if lost:
        say(
            "Only the coordinator vouches that the ledger is complete. Look in your own records "
            "for erasures after the backup, and file any that are missing with `rescind silo "
            "erase`."
        )


def reconcile(
    request: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="A request whose person was lost in a restore. `rescind silo status` lists them.",
        ),
    ] = None,
    person: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The id of the person whom that request was for."),
    ] = None,
    absent: requests.Absent = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Recover the ledger entries that a restore has lost.

    Stop the agent first. The entries come from the anchor and the coordinator. If the anchor is
    lost too, the silo cannot tell whom a recovered request was for, and the dataset stays frozen
    until you say so with --request and --person.
    """
    with errors_explained():
        admin = local_state.administrator(folder)
        state_dir = admin.state_dir
        if request is None and person is None:
            _reconcile(state_dir)
            return
        with state_dir.journal.open() as ledger:
            filed = ledger.requests.get(request or "") or ledger.restrictions.get(request or "")
        if not (filed and person):
            raise InputError(
                "--request must name a request of this silo, and needs --person with it.",
                "`rescind silo status` lists the requests and their ids.",
            )
        if not absent:
            requests.require_known(admin, filed.dataset, [person])
        admin.requests(filed.dataset).match(filed.request, person)
        _show_what_is_frozen(state_dir)


def _reconcile(state_dir: "StateDir") -> None:
    from rescind_silo.admin import backup as silo_backup

    done = asyncio.run(silo_backup.reconcile(state_dir))
    say(f"Entries won back: {done.entries}.")
    if not done.asked_the_coordinator:
        say(
            "The coordinator could not be reached. If it holds more entries, the agent will stop "
            "working and say so."
        )
    _show_what_is_frozen(state_dir)


def _show_what_is_frozen(state_dir: "StateDir") -> None:
    from rescind_silo.rules.row_filter import unmatched

    settings = state_dir.settings()
    with state_dir.journal.open() as ledger:
        for dataset in ledger.datasets:
            if dataset not in settings.datasets:
                say(f"{dataset} is frozen until you register it again, with the same id column.")
            for request in unmatched(settings, ledger, dataset):
                say(
                    f"{dataset} is frozen until you run: rescind silo reconcile --request "
                    f"{request} --person ID"
                )


def _details(entry: "Entry") -> str:
    fields = [str(value) for name in _SHOWN if (value := getattr(entry, name, None))]
    if entry.kind == "spend":
        fields.append(f"σ = {entry.noise_multiplier:g}, {entry.steps} × rate {entry.sample_rate:g}")
    return ", ".join(fields)
