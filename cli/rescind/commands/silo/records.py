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
from rescind.commands.silo import desk, requests
from rescind.output.terminal import errors_explained, say, say_table
from rescind_core import clock
from rescind_core.errors import InputError

if TYPE_CHECKING:
    from rescind_ledger.entries.chain import Entry
    from rescind_silo.storage.state_dir import StateDir

_SHOWN = ("dataset", "job", "purpose", "reason", "peer", "silo", "request", "command", "code")
Backup = Annotated[Path, typer.Argument(metavar="FILE.zip")]


def ledger(
    last: Annotated[int, typer.Option(metavar="N", min=1, help="How many entries.")] = 50,
    folder: StateOption = SILO_DIR,
) -> None:
    """Show the ledger's latest entries. `export` gives all of it, with a report."""
    from rescind_ledger.entries.chain import read_record

    with errors_explained():
        state_dir = desk.administrator(folder).state_dir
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
    """Write this silo's own signed export. It needs no coordinator."""
    from rescind_ledger.export import layout as layout
    from rescind_ledger.export.tables import certificate_files
    from rescind_report import completed
    from rescind_silo.erasure import receipts

    with errors_explained():
        require_new(out)
        state_dir = desk.administrator(folder).state_dir
        with state_dir.journal.open() as ledger:
            files = {layout.ledger_file(state_dir.name): state_dir.journal.text()}
            files |= {layout.job_file(job): state_dir.job_document(job) for job in ledger.approvals}
            files |= certificate_files(receipts.certificates_in(state_dir))
        now = clock.now()
        write_out(out, completed(files, state_dir.identity, now, state_dir.name))
    say(f"Wrote {out}. Its report is report.pdf, and `rescind verify` checks it all.")


def backup(out: Backup, folder: StateOption = SILO_DIR) -> None:
    """Write this silo's state to one file, while the agent runs or is stopped."""
    from rescind_silo.admin import backup as recovery

    with errors_explained():
        require_new(out)
        backups.write_backup(out, "silo", recovery.back_up(desk.administrator(folder).state_dir))
    say(f"Wrote {out}. It holds this silo's private keys, and no rows.")


def restore(
    file: Backup,
    anchor: Annotated[Path | None, typer.Option(metavar="FOLDER", help="If it has moved.")] = None,
    lost: Annotated[
        bool, typer.Option("--anchor-lost", help="Go by the coordinator's word.")
    ] = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Make a new state folder from a backup, and win back what happened after it."""
    from rescind_silo.admin import backup as recovery

    with errors_explained():
        backups.require_no_state(folder)
        files = backups.read_backup(file, "silo")
        _reconcile(recovery.restore(files, folder, anchor, anchor_lost=lost))
    say("Never start an agent from the earlier folder again: the two would cut each other off.")
    if lost:
        say("This rests on the coordinator's word. Check the steward's records for later erasures.")


def reconcile(
    request: Annotated[
        str | None, typer.Option(metavar="ID", help="A request that lacks its person.")
    ] = None,
    person: Annotated[str | None, typer.Option(metavar="ID", help="Whom it was for.")] = None,
    absent: requests.Absent = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Take back the entries that a restore has lost, from the anchor and the coordinator.

    If the anchor is lost too, give each request its person again, with --request and --person.
    """
    with errors_explained():
        own = desk.administrator(folder)
        state_dir = own.state_dir
        if request is None and person is None:
            _reconcile(state_dir)
            return
        with state_dir.journal.open() as ledger:
            filed = ledger.requests.get(request or "") or ledger.restrictions.get(request or "")
        if not (filed and person):
            raise InputError(
                "--request needs the id of a request, and --person.",
                "`rescind silo status` lists them.",
            )
        if not absent:
            requests.require_known(own, filed.dataset, [person])
        own.requests(filed.dataset).match(filed.request, person)
        _show_what_is_frozen(state_dir)


def _reconcile(state_dir: "StateDir") -> None:
    from rescind_silo.admin import backup as recovery

    done = asyncio.run(recovery.reconcile(state_dir))
    say(f"Entries won back: {done.entries}.")
    if not done.asked_the_coordinator:
        say("The coordinator could not be asked. If it holds more, the agent will stop and say so.")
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
