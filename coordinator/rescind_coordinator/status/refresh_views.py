"""The documents of the status that are about a job's refreshes and its amendment."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Literal

from pydantic import AwareDatetime

from rescind_core.schema import Document
from rescind_ledger.entries.coordinator import RefreshCause, RefreshOutcome

_CAUSES: Mapping[RefreshCause, str] = {
    "schedule": "by the schedule",
    "deadline": "to meet an erasure's deadline",
    "operator": "as the operator has asked",
    "erasure": "for an erasure",
    "regression": "as a repair was flagged",
}


class PastRefresh(Document):
    time: AwareDatetime
    """When it ended."""
    number: int | None
    cause: RefreshCause | None
    """Both are None if it never began."""
    outcome: Literal["done", RefreshOutcome]
    model: str | None
    """The weights that it put into service."""
    reason: str | None
    """Why it did not replace the model, or how its model was worse and who took it."""

    @property
    def title(self) -> str:
        return f"refresh {self.number}, {_CAUSES[self.cause]}" if self.cause else "not begun"


class RefreshView(Document):
    times: int | None
    """The most trainings that a person may be in. None if there is no limit."""
    every_days: float
    number: int
    """That of the latest refresh that has begun, or 0."""
    due: AwareDatetime | None
    cause: RefreshCause | None
    persons: int
    """The noised number of persons in the latest training."""
    left: int | None
    """How many more can run if no new person comes. None if there is no limit."""
    waiting: int
    """How many erasures the next one is to make exact."""
    stopped: RefreshOutcome | None
    stopped_at: AwareDatetime | None
    reason: str | None
    """Why the last one did not replace the model, if it did not."""
    worse: str | None
    """How the refreshed model is worse, while that awaits the operator's choice."""
    choose_by: AwareDatetime | None
    """When the new model is taken if nobody has chosen."""
    past: list[PastRefresh]
    """Those that have ended, the oldest first."""

    def delay(self, now: datetime) -> str | None:
        """Return a sentence on why the refresh that the operator has asked for must wait."""
        if self.due and self.cause == "operator" and self.due > now:
            return f"A silo's policy allows none before {self.due:%Y-%m-%d %H:%M} UTC."
        return None

    def facts(self) -> Iterator[tuple[str, str]]:
        limit = f", with each person in at most {self.times} trainings" * bool(self.times)
        yield "schedule", f"every {self.every_days:g} days{limit}"
        latest = f"refresh {self.number}" if self.number else "the first"
        if self.number or self.persons:
            yield "latest training", f"{latest}, on about {self.persons:,} persons"
        if self.reason:
            yield (
                f"the last was {self.stopped}" if self.stopped != "failed" else "the last failed",
                self.reason,
            )
        if self.choose_by:
            yield "choose by", f"{self.choose_by:%Y-%m-%d %H:%M} UTC, or the new model is taken"
        if self.due and self.cause:
            yield "next", f"{self.due:%Y-%m-%d %H:%M} UTC, {_CAUSES[self.cause]}"
            yield "erasures that wait for it", f"{self.waiting:,}"
        if self.left is not None:
            yield "refreshes left", f"{self.left}, if no new person comes"


class AmendmentView(Document):
    number: int
    digest: str
    joining: list[str]
    threshold: int
    awaited: list[str]
    outdated: bool
    """A silo has left since, so it must be proposed again."""

    def facts(self) -> Iterator[tuple[str, str]]:
        yield (
            f"number {self.number}",
            f"adds {', '.join(self.joining)}, at a threshold of {self.threshold}",
        )
        state = (
            f"awaits {', '.join(self.awaited)}"
            if self.awaited
            else "in force from the next refresh"
        )
        yield "state", "out of date, as a silo has left" if self.outdated else state
        yield "digest", self.digest
