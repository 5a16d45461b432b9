"""What the log says of one job at present. Each line is read once, however long the log."""

from dataclasses import dataclass, field

from rescind_coordinator.jobs.measurements import Measurements
from rescind_coordinator.storage.store import Store
from rescind_ledger.entries import coordinator as entries
from rescind_ledger.entries.amendment import Amendment
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.entries.chain import Record
from rescind_ledger.entries.measurements import Described, Evaluated

RETRACT = "retract"
"""The action that takes back a proposal or an amendment, by its line in the log."""


@dataclass
class Refreshes:
    """Where a job stands between its refreshes."""

    since: Record | None = None
    """The entry that the schedule counts from: the first model, or a refresh's start or stop."""
    begun: entries.RefreshBegun | None = None
    """The latest that has begun."""
    stopped: tuple[Record, entries.RefreshStopped] | None = None
    """Set if one was stopped, and none has begun since."""
    requested: tuple[Record, entries.RefreshRequested] | None = None
    held: entries.RefreshHeld | None = None
    chosen: entries.RefreshChosen | None = None
    restrictions: frozenset[str] = frozenset()
    """Those that were in force when the latest training began."""
    is_owed: bool = False
    """Whether what was new for an earlier refresh has not reached the model."""


@dataclass
class JobFacts:
    submitted: Record | None = None
    adopted: list[entries.AmendmentAdopted] = field(default_factory=list)
    proposed: tuple[Record, entries.AmendmentProposed] | None = None
    """The latest amendment, unless it was adopted or retracted."""
    certificates: dict[str, tuple[Record, Certificate]] = field(default_factory=dict)
    """By request: its latest issue."""
    waiting: dict[str, Record] = field(default_factory=dict)
    """By request that a refresh would make exact: its first certificate."""
    models: set[str] = field(default_factory=set)
    """All that were ever in service."""
    served: str | None = None
    restricted: entries.Restricted | None = None
    is_made_since_restricted: bool = False
    """Whether a model was logged after that entry. SISA may log the same weights again."""
    measurements: Measurements = field(default_factory=Measurements)
    evaluation: Evaluated | None = None
    """The latest that a model got on going into service, to compare a refresh's with."""
    sums: list[entries.Summed] = field(default_factory=list)
    described: bool = False
    """Both are of the latest training."""
    last_updates: dict[str, entries.Summed] = field(default_factory=dict)
    """By silo: the latest sum that used its update."""
    refreshes: Refreshes = field(default_factory=Refreshes)

    @property
    def amendment(self) -> Amendment | None:
        return self.adopted[-1].amendment if self.adopted else None

    @property
    def restrictions(self) -> frozenset[str]:
        """The restrictions that the served model is under."""
        return (
            frozenset(r.request for r in self.restricted.restrictions)
            if self.restricted
            else frozenset()
        )

    def add(self, record: Record) -> None:
        self.measurements.add(record)
        self.evaluation = self.measurements.calibrating or self.evaluation
        match entry := record.entry:
            case entries.Submitted():
                self.submitted = record
            case entries.AmendmentProposed():
                self.proposed = record, entry
            case entries.AmendmentAdopted():
                self.adopted.append(entry)
                self.proposed, self.refreshes.is_owed = None, True
            case Certificate():
                self.certificates[entry.request] = record, entry
                self.waiting.setdefault(entry.request, record)
                if entry.is_final:
                    del self.waiting[entry.request]
            case entries.ModelMade():
                self._add_model(record, entry)
            case entries.Restricted():
                self.served, self.restricted = entry.model, entry
                self.is_made_since_restricted = False
            case entries.Summed():
                self.sums.append(entry)
                if entry.weight:
                    self.last_updates |= dict.fromkeys(entry.charges, entry)
            case Described():
                self.described = True
            case _:
                self._add_to_refreshes(record)

    def _add_model(self, record: Record, made: entries.ModelMade) -> None:
        if made.model not in self.models or not self.restrictions:
            self.served = made.model
        self.models.add(made.model)
        self.is_made_since_restricted = True
        self.refreshes.since = self.refreshes.since or record
        if made.refresh:
            self.refreshes.held, self.refreshes.is_owed = None, False

    def _add_to_refreshes(self, record: Record) -> None:
        own = self.refreshes
        match entry := record.entry:
            case entries.RefreshRequested():
                own.requested = record, entry
            case entries.RefreshBegun():
                self.refreshes = Refreshes(
                    record, entry, restrictions=self.restrictions, is_owed=True
                )
                self.sums, self.described = [], False
            case entries.RefreshHeld():
                own.held = entry
            case entries.RefreshChosen():
                own.chosen = entry
            case entries.RefreshStopped():
                own.since, own.stopped, own.held, own.requested = (
                    record,
                    (record, entry),
                    None,
                    None,
                )
                own.is_owed &= entry.outcome != "declined"


class JobLog:
    def __init__(self, store: Store, job_digest: str) -> None:
        self._store, self._job = store, job_digest
        self._read = 0
        self._facts = JobFacts()

    def facts(self) -> JobFacts:
        facts = self._facts
        for record in self._store.log[self._read :]:
            if getattr(entry := record.entry, "job_digest", None) == self._job:
                facts.add(record)
            elif facts.proposed and _retracts(entry, facts.proposed[0]):
                facts.proposed = None
        self._read = len(self._store.log)
        return facts


def _retracts(entry: object, proposal: Record) -> bool:
    wanted = RETRACT, str(proposal.head.seq)
    return isinstance(entry, entries.Acted) and (entry.action, entry.subject) == wanted
