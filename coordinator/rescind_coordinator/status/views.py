"""The documents of the federation's status, as the console and the command line show them."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Literal

from pydantic import AwareDatetime

from rescind_coordinator.status.member_views import SiloView, UserView
from rescind_coordinator.storage.stages import RequestState
from rescind_core.errors import InputError
from rescind_core.kinds.methods import Scope
from rescind_core.quality import Estimate
from rescind_core.schema import Document
from rescind_crypto.mechanism import Bound
from rescind_ledger import certificate_text, wording
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.entries.coordinator import Proposing, RefreshCause, RefreshOutcome, Steering
from rescind_ledger.figures.results import Results

JobState = Literal[
    "awaiting approval",
    "training",
    "paused",
    "waiting",
    "stalled",
    "erasing",
    "refreshing",
    "awaiting choice",
    "in service",
    "finished",
    "withdrawn",
    "cancelled",
    "retired",
]
Approval = Literal["approved", "awaited", "refused", "withdrawn", "erased"]


_CAUSES: Mapping[RefreshCause, str] = {
    "schedule": "by the schedule",
    "deadline": "to meet an erasure's deadline",
    "operator": "as the operator has asked",
    "erasure": "for an erasure",
    "regression": "as a repair was flagged",
}


class Quality(Document):
    label: str
    model: str
    """The weights that were measured."""
    figure: Estimate


class Version(Document):
    """A step in a model's lineage."""

    time: AwareDatetime
    model: str
    made_by: str
    state: Literal["current", "held back", "replaced", "withdrawn"]


class Download(Document):
    time: AwareDatetime
    model: str
    by: str


class RequestView(Document):
    id: str
    restricts: bool
    scope: Scope
    name: str | None
    """The name of the class or the silo. None for a person."""
    subject: str
    state: RequestState
    signed: list[str]
    awaited: list[str]
    filed_at: AwareDatetime
    deadline: AwareDatetime
    certificate: Certificate | None

    def guarantee_so_far(self) -> str:
        if (one := self.certificate) is None:
            return ""
        return (
            one.guarantee
            + ", FLAGGED" * one.is_flagged
            + (f", due to be exact by {one.exact_by:%Y-%m-%d}" if one.exact_by else "")
        )


class ProposalView(Document):
    number: int
    time: AwareDatetime
    by: str
    action: Proposing
    subject: str
    awaited: list[str]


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

    def delay(self, now: datetime) -> str | None:
        """Return a sentence on why the refresh that the operator has asked for must wait."""
        if self.due and self.cause == "operator" and self.due > now:
            return f"A silo's policy allows none before {self.due:%Y-%m-%d %H:%M} UTC."
        return None

    def facts(self) -> Iterator[tuple[str, str]]:
        limit = f", with each person in at most {self.times} trainings" * bool(self.times)
        yield "schedule", f"every {self.every_days:g} days{limit}"
        latest = f"refresh {self.number}" if self.number else "the first"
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


class JobView(Document):
    name: str
    label: str
    """Its name, with the start of its digest if another job has that name too."""
    digest: str
    dataset: str
    submitted_at: AwareDatetime
    submitted_by: str | None
    state: JobState
    why: str | None
    """What it waits for or has stalled on, and what to do."""
    stage: str
    done: int
    total: int
    step: str | None
    """The protocol's current step, with the silos that have yet to answer."""
    rounds: int
    ended_early: str | None
    """Why training stopped short of the rounds that were asked for, if it did."""
    further_rounds: int | None
    """The most rounds in total that it can be trained to. None if it cannot train further."""
    bound: Bound | None
    threshold: int
    classes: list[str]
    approvals: dict[str, Approval]
    rounds_of: dict[str, int]
    """How many rounds of the latest training each silo was in."""
    can: list[Steering]
    runs_left: int | None
    """How many unlearning runs for classes and silos the reserve can pay for. None if unlimited."""
    metric: str
    quality: list[Quality]
    """The last is of the current model. If that was not measured, there is none."""
    results: Results
    evaluations_left: int | None
    """How often the holdout can still be measured on demand. None if there is no limit."""
    monitors: bool
    """Whether it has a budget for measuring new persons."""
    can_retrain: bool
    lacks_calibration: bool
    """Whether its model has two classes, and no evaluation has calibrated it."""
    evaluating: bool
    not_evaluated: str | None
    """Why the evaluation that was last asked for gave no figures, if it did not."""
    versions: list[Version]
    downloads: list[Download]
    obstacle: str | None
    """Why the model cannot be downloaded now."""
    requests: list[RequestView]
    proposals: list[ProposalView]
    refresh: RefreshView | None
    """None in a job without refreshes."""
    amendment: AmendmentView | None
    replaces: str | None
    """The digest of the job that it succeeds."""

    @property
    def has_model(self) -> bool:
        """Whether it has a model in service, also if that cannot be downloaded just now."""
        return bool(self.versions) and self.versions[-1].state != "withdrawn"

    def flags(self) -> list[str]:
        """Return a sentence on each flagged unlearning run, and what to do about it."""
        certificates = (one.certificate for one in self.requests if one.certificate)
        remedy = certificate_text.remedy(refreshes=bool(self.refresh), on_demand=self.can_retrain)
        return [
            f"The erasure of {wording.subject_of_all(group)} is {wording.flag(group[0])} {remedy}"
            for group in wording.by_run(one for one in certificates if one.is_flagged)
            if self.has_model
        ]

    def on_resubmission(self) -> str:
        """Return what to tell someone who has submitted its file again. If it is over, raise."""
        said = f"Nothing was submitted: the job {self.name!r} exists already"
        if self.versions or self.state in ("finished", "withdrawn"):
            raise InputError(
                f"{said}, and has run.",
                "To run it anew, retire it first with `rescind operator retire`. Or give the new "
                "one another name in its file, and submit it with --replaces.",
            )
        return f"{said}, and is {self.state}."

    def on_training_to(self, rounds: int) -> str:
        """Return what to tell someone who has asked for so many rounds."""
        if self.rounds >= rounds:
            return f"{self.name} has now run {self.rounds} rounds, so none is left to do."
        when = ", once it is resumed" if self.state == "paused" else ""
        return self.ended_early or f"{self.name} trains on to {rounds} rounds{when}."


class Alert(Document):
    urgent: bool
    topic: Literal["silos", "jobs", "erasures", "compliance"]
    job: str | None = None
    text: str


class Activity(Document):
    time: AwareDatetime
    by: str
    what: str


class Status(Document):
    address: str
    fingerprint: str
    log_lines: int
    concerns: list[Alert]
    silos: list[SiloView]
    jobs: list[JobView]
    """The newest first."""
    users: list[UserView]
    activity: list[Activity]
    """The latest of what users did, the newest first."""

    def newcomers(self, job: JobView) -> list[str]:
        """Return the silos that an amendment to a job adds, unless it names its own."""
        return [silo for silo in self.default_roster(job.dataset) if silo not in job.approvals]

    def default_roster(self, dataset: str) -> list[str]:
        """Return the silos that a new job on a dataset has, unless it names its own."""
        enrolled = (silo for silo in self.silos if silo.state in ("connected", "offline"))
        return [silo.name for silo in enrolled if dataset not in silo.left]
