"""The table of one job's refreshes: those that ran, and those that did not."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from rescind_core.quality import MAIN_FIGURES
from rescind_ledger import wording
from rescind_ledger.entries.chain import Record
from rescind_ledger.entries.coordinator import (
    ENDINGS,
    EndedEarly,
    ModelMade,
    RefreshBegun,
    RefreshCause,
    RefreshChosen,
    RefreshHeld,
    RefreshStopped,
    Steered,
    Summed,
)
from rescind_ledger.entries.measurements import Evaluated
from rescind_report.pdf import Block
from rescind_report.period import Period

_HEADER = ("Refresh", "Date", "Cause", "Outcome", "Its model on the holdout")
_CAUSES: Mapping[RefreshCause, str] = {
    "schedule": "The schedule",
    "deadline": "A deadline",
    "operator": "The operator",
    "erasure": "An erasure",
    "regression": "A flagged repair",
}


@dataclass
class _Refresh:
    time: datetime
    begun: RefreshBegun | None
    """None if it was skipped or impossible."""
    outcome: str = "Under way"
    quality: str = ""
    """Only for a model that went into service, and as that model was when it did."""
    notes: list[str] = field(default_factory=list)
    silos: set[str] = field(default_factory=set)
    ended: datetime | None = None


def table(period: Period, digest: str) -> Iterator[Block]:
    """Yield the table, if any refresh was under way in the period."""
    rows: list[Sequence[str]] = []
    shown = (
        one for one in _refreshes(period.log(digest)) if not one.ended or period.has(one.ended)
    )
    for _, alike in itertools.groupby(shown, lambda one: (one.begun, one.outcome, one.notes)):
        one, *others = group = list(alike)
        rows.append(
            (
                str(one.begun.number) if one.begun else "",
                wording.days(each.time for each in group),
                _CAUSES[one.begun.cause] if one.begun else "",
                one.outcome + f", {len(group)} times" * bool(others),
                one.quality,
                " ".join(one.notes),
            )
        )
    if rows:
        yield Block(kind="table", rows=[_HEADER, *rows], widths=(0.7, 1.1, 1.15, 2.8, 2.1))


def _refreshes(records: Sequence[Record]) -> list[_Refresh]:
    found: list[_Refresh] = []
    evaluations: dict[str, Evaluated] = {}
    current: _Refresh | None = None
    for record in records:
        day, unended = f"{record.time:%Y-%m-%d}", len(found) - bool(current)
        match entry := record.entry:
            case Evaluated():
                evaluations.setdefault(entry.model, entry)
            case RefreshBegun():
                if current:
                    current.outcome = "Given up"
                found.append(current := _Refresh(record.time, entry))
            case RefreshStopped():
                if current is None:
                    found.append(current := _Refresh(record.time, None))
                current.outcome = entry.outcome.capitalize()
                if current.begun:
                    current.outcome += f" on {day}, so its model was never served"
                if entry.outcome != "declined":  # The hold and the choice have said why.
                    current.notes.append(entry.reason)
                current = None
            case _ if current is None or current.begun is None:
                pass
            case Summed() if entry.run == current.begun.run:
                current.silos.update(entry.charges)
            case EndedEarly():
                current.notes.append(
                    f"It ended early, after {entry.rounds} of {entry.wanted} rounds. {entry.reason}"
                )
            case RefreshHeld():
                current.outcome = "Awaits the operator's choice"
                current.notes.append(entry.reason)
            case RefreshChosen():
                current.outcome = "Under way"
                current.notes.append(
                    f"On {day}, {entry.by} chose the {entry.keep} model."
                    if entry.by
                    else f"Nobody had chosen by {day}, so the new model was taken."
                )
            case ModelMade() if entry.refresh:
                silos = wording.counted(len(current.silos), "silo")
                current.outcome = f"Served from {day} ({silos})"
                current.quality, current = _quality(evaluations.get(entry.model)), None
            case ModelMade() if entry.is_of_a_run:  # A request fell back on another method.
                current.outcome, current = "Given up", None
            case Steered() if entry.action in ENDINGS:
                current.outcome, current = f"Given up, as the job was {ENDINGS[entry.action]}", None
        for one in found[unended:]:
            one.ended = None if one is current else record.time
    return found


def _quality(one: Evaluated | None) -> str:
    if one is None:
        return "Not measured"
    figures = ((name, getattr(one, key)) for key, name in MAIN_FIGURES.items())
    told = (f"{wording.capitalised(name)} {wording.figure(own)}" for name, own in figures if own)
    return next(told, "Lost in the noise")
