"""`rescind silo status`."""

import asyncio
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rescind.commands.options import SILO_DIR, StateOption
from rescind.output.terminal import (
    JsonOption,
    errors_explained,
    say,
    say_json,
    say_paragraph,
    say_section,
    say_table,
)
from rescind.output.units import ROW_UNIT
from rescind_core.errors import InputError, RescindError

if TYPE_CHECKING:
    from rescind_ledger.accounting.state import LedgerState
    from rescind_silo.storage.state_dir import StateDir


_LISTED = 20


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
    from rescind.output.summary import show_budgets
    from rescind_crypto import tls_keys
    from rescind_ledger.accounting.budget import budget_of
    from rescind_silo.admin import inbox, model_status
    from rescind_silo.agent.heartbeat import Heartbeat
    from rescind_silo.storage.state_dir import StateDir

    with errors_explained(as_json=as_json):
        state_dir, heartbeat, unreachable = StateDir.open(folder), Heartbeat.read(folder), None
        try:
            waiting = asyncio.run(inbox.fetch(state_dir))
        except RescindError as error:
            waiting, unreachable = inbox.Inbox({}, {}, {}), str(error)
        with state_dir.journal.open() as ledger:
            budgets = [budget_of(ledger, dataset) for dataset in ledger.datasets]
            jobs, requests = _jobs(state_dir, ledger), _requests(state_dir, ledger)
        extracts = [_extract(state_dir, dataset) for dataset in state_dir.settings().datasets]
        expires = datetime.fromtimestamp(
            tls_keys.validity(state_dir.connection().certificate)[1], UTC
        )
        found: dict[str, Any] = {
            "silo": state_dir.name,
            "fingerprint": state_dir.identity.public.fingerprint,
            "agent": "stopped" if heartbeat is None else heartbeat.problem or "connected",
            "coordinator": unreachable or state_dir.connection().address,
            "certificate_until": f"{expires:%Y-%m-%d}",
        }
        jobs += [(name, "awaits your review", digest) for digest, name in waiting.jobs.items()]
        jobs += [
            (name, "has an amendment to review", one.digest)
            for name, one in waiting.amendments.items()
        ]
        copies = asyncio.run(model_status.of_copies(state_dir, model and model.resolve()))
        proposals = [(id, inbox.describe(state_dir, one)) for id, one in waiting.proposals.items()]
    if as_json:
        found["datasets"] = [one.model_dump(mode="json") | {"left": one.left} for one in budgets]
        found["extracts"], found["models"] = extracts, [copy._asdict() for copy in copies]
        found["jobs"] = [dict(zip(("name", "state", "digest"), job, strict=True)) for job in jobs]
        found["requests"] = [dict(zip(("id", "what", "state"), r, strict=True)) for r in requests]
        say_json(found | {"proposals": dict(proposals)})
        return
    say_table(*((name.replace("_", " "), " ".join(text.split())) for name, text in found.items()))
    for extract in extracts:
        _show_extract(extract)
    registered = state_dir.settings().datasets
    show_budgets([(() if one.dataset in registered else ("unregistered",), one) for one in budgets])
    say_section("Jobs", jobs)
    say_section("Copies of models", copies)
    say_section("Requests", _grouped(requests))
    say_section("The operator proposes these. Sign one with `rescind silo accept ID`", proposals)
    if not budgets:
        say("\nNo dataset is registered yet: run `rescind silo register`.")


def _extract(state_dir: "StateDir", dataset: str) -> dict[str, Any]:
    from rescind_silo.admin.actions import Administrator

    silo, faults, refused = Administrator(state_dir), [], None
    try:
        faults = silo.faults(dataset)
    except InputError as error:
        refused = {"cause": error.cause, "remedy": error.remedy}
    known = silo.extracts(dataset).known()
    return {
        "dataset": dataset,
        "unit": state_dir.registration(dataset).unit,
        "count": known.count_present(),
        "respelt": known.count_respelt(),
        "refused": refused,
        "faults": faults,
    }


def _show_extract(found: dict[str, Any]) -> None:
    say(f"\nData of {found['dataset']}. These counts are exact, so keep them at this site")
    say_paragraph(f"The last extract that was taken in has {found['count']:,} {found['unit']}s.")
    if found["unit"] == "row":
        say_paragraph(ROW_UNIT)
    if found["respelt"]:
        say_paragraph(f"Ids recognised as another spelling of a known one: {found['respelt']:,}.")
    if refused := found["refused"]:
        say_paragraph(f"REFUSED: {refused['cause']} {refused['remedy']}")
    for fault in found["faults"]:
        say_paragraph(f"- {fault}")


def _grouped(requests: list[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
    """Collapse many requests of one kind into one line. The JSON output still lists each."""
    counts = Counter((what, state) for _, what, state in requests)
    few = [request for request in requests if counts[request[1:]] <= _LISTED]
    return few + [(f"{n:,} requests", *kind) for kind, n in counts.items() if n > _LISTED]


def _jobs(state_dir: "StateDir", ledger: "LedgerState") -> list[tuple[str, str, str]]:
    def state(digest: str) -> str:
        if closed := ledger.closed.get(digest):
            return closed.reason
        if ledger.has_erased(ledger.approvals[digest].dataset, state_dir.name):
            return "left"
        if ledger.approvals[digest].joins and digest not in ledger.amendments:
            return "joins at the next refresh"
        return (
            "approved"
            if state_dir.has_job(digest)
            else "lost in a restore: run `rescind silo reconcile`"
        )

    return [(approval.job, state(digest), digest) for digest, approval in ledger.approvals.items()]


def _requests(state_dir: "StateDir", ledger: "LedgerState") -> list[tuple[str, str, str]]:
    from rescind_ledger import wording
    from rescind_ledger.entries.silo import Requested
    from rescind_silo.rules.row_filter import unmatched

    settings, rows = state_dir.settings(), []
    folder = state_dir.folder / "receipts"
    with_receipt, in_folder = {path.stem for path in folder.glob("*.txt")}, f"in {folder}"
    for dataset, registered in ledger.datasets.items():
        lost = set(unmatched(settings, ledger, dataset))
        for request in ledger.in_force(dataset):
            id, erases = request.request, isinstance(request, Requested)
            if not erases and getattr(request, "erasure", None) in ledger.requests:
                continue
            silo = getattr(request, "erased_silo", None)
            what = wording.subject(request.class_name, silo, [state_dir.name], registered.unit)
            state = "in force"
            if id in lost:
                state = (
                    "lacks its person, so the dataset is frozen: see `rescind silo reconcile "
                    "--help`"
                )
            elif erases and id in with_receipt:
                state = f"has a receipt, {in_folder}"
            rows.append((id, f"{'erase' if erases else 'restrict'} {what}, in {dataset}", state))
    return rows
