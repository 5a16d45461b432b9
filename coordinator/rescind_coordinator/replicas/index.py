"""An index of "statements": the ledger entries that jobs act on, such as approvals and requests."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar, get_args

from rescind_coordinator.formats import format2
from rescind_coordinator.storage.store import Store
from rescind_coordinator.storage.tables import Row, SiloRow, StatementRow
from rescind_core import clock
from rescind_core.kinds.tasks import Purpose
from rescind_crypto.identity import PublicIdentity
from rescind_learning.job.job import Job
from rescind_learning.spec.fields import is_dataset_name
from rescind_ledger.accounting.intakes import IntakeHistory, persons_in
from rescind_ledger.entries import departures
from rescind_ledger.entries.binding import binds, starts_binding
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.entries.chain import Entry, Record, read_record
from rescind_ledger.entries.dates import RequestDates
from rescind_ledger.entries.silo import (
    Amended,
    AmendmentApproved,
    Approved,
    Closed,
    Ending,
    ErasedClass,
    IntakesLost,
    Lifted,
    Policy,
    Request,
    Requested,
    Restriction,
    Sealed,
    Spend,
    TrainingBegun,
    departure_id,
)

R = TypeVar("R", bound=Request)


class Moment(NamedTuple):
    """When a statement arrived: by the wall clock, the uptime, and the length of the log."""

    time: float
    uptime: float
    log_length: int | None

    def is_after(self, record: Record) -> bool:
        if self.log_length is None:
            return format2.arrived_after(self.time, record)
        return self.log_length >= record.head.seq


@dataclass(frozen=True)
class Signed(Generic[R]):
    """A request, with each silo's ledger entry that signs it."""

    entry: R
    signed: Mapping[str, Record]
    """By silo, the oldest first; but a silo that asks for its own erasure comes before all."""
    received: Moment
    """When the last signature came."""
    filed_at: datetime

    @property
    def main_signature(self) -> tuple[str, Record]:
        return next(iter(self.signed.items()))

    @property
    def consented(self) -> bool:
        """False for a silo that the others erase without its signature."""
        return getattr(self.entry, "erased_silo", None) in (None, *self.signed)


class Statements:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._records: dict[tuple[str, str, str], Record] = {}
        self._received: dict[tuple[str, str, str], Moment] = {}
        self._requests: dict[tuple[str, str, str], Record] = {}
        """Those of the records that are requests. Most others are seals, one for each silo."""
        self.intakes: defaultdict[str, IntakeHistory] = defaultdict(IntakeHistory)
        """By silo."""
        self.policies: defaultdict[str, Policy] = defaultdict(Policy)
        """By silo: the latest that has come since format 3."""
        self._bound_from: dict[tuple[str, str], Record] = {}
        self._dates = RequestDates()
        # Caches by job, cleared when an approval or a request arrives.
        self._binding: dict[str, dict[str, Signed[Requested]]] = {}
        self._departures: dict[str, dict[str, Signed[Requested]]] = {}
        self._filed: dict[tuple[type[Request], str], dict[str, Signed[Any]]] = {}
        keys = {silo.name: PublicIdentity(silo.key) for silo in store.rows(SiloRow)}
        for row in store.rows(StatementRow):
            key, record = (row.silo, row.kind, row.subject), read_record(row.line, keys[row.silo])
            self._records[key] = record
            received = row.received or record.time.timestamp()
            self._received[key] = Moment(received, row.uptime, row.log_length)
        self._follow(self._records)

    def _follow(self, records: Mapping[tuple[str, str, str], Record]) -> None:
        """Apply the statements that change a silo's state, in its ledger's order."""
        self._requests |= {key: r for key, r in records.items() if isinstance(r.entry, Request)}
        for (silo, _, _), record in sorted(records.items(), key=lambda item: item[1].head.seq):
            self.intakes[silo].add(record)
            if isinstance(entry := record.entry, Policy):
                self.policies[silo] = entry
            elif isinstance(entry, Approved | Amended) and starts_binding(entry):
                self._bound_from.setdefault((silo, entry.job_digest), record)

    @property
    def latest_uptime(self) -> float:
        return max((moment.uptime for moment in self._received.values()), default=0)

    def accept(
        self, silo: str, records: Iterable[Record], *also: Row | Entry, uptime: float = 0
    ) -> bool:
        """Store the new statements, and return whether there were any.

        Only a silo's first statement of each kind on a subject counts.
        """
        new: dict[tuple[str, str, str], Record] = {}
        for record in records:
            subject = _subject(record)
            if subject and (key := (silo, record.entry.kind, subject)) not in self._records:
                new.setdefault(key, record)
        now = Moment(clock.time(), uptime, len(self._store.log))
        rows = (
            StatementRow(silo, kind, subject, record.line, now.time, now.uptime, now.log_length)
            for (_, kind, subject), record in new.items()
        )
        self._store.save(*rows, *also)
        self._records |= new
        self._received |= dict.fromkeys(new, now)
        self._follow(new)
        if any(isinstance(r.entry, Approved | Amended | Closed | Request) for r in new.values()):
            self.clear_caches()
        return bool(new)

    def clear_caches(self) -> None:
        """Call it when a job's roster has changed."""
        self._binding, self._departures, self._filed = {}, {}, {}

    def get(self, silo: str, kind: str, subject: str) -> Record | None:
        return self._records.get((silo, kind, subject))

    def arrival(self, silo: str, record: Record) -> Moment:
        return self._received[silo, record.entry.kind, _subject(record) or ""]

    def has(self, silo: str, kind: str, subject: str) -> bool:
        return (silo, kind, subject) in self._records

    def closed(self, job: Job, digest: str, reason: str) -> set[str]:
        return {silo for silo in job.roster if self.has(silo, "close", f"{digest} {reason}")}

    def seals(self, digest: str) -> list[tuple[str, Sealed]]:
        entries = ((silo, record.entry) for (silo, _, _), record in self._records.items())
        return [(s, e) for s, e in entries if isinstance(e, Sealed) and e.job_digest == digest]

    def open_jobs(self, silo: str) -> list[str]:
        """Return the digests of the jobs that the silo has approved, and has not seen end."""
        approved = (job for s, kind, job in self._records if (s, kind) == (silo, "approve"))
        ends = get_args(Ending)
        return [
            job
            for job in approved
            if not any(self.has(silo, "close", f"{job} {end}") for end in ends)
        ]

    def approvals(self, job: Job, digest: str) -> dict[str, Record]:
        found = ((silo, self._records.get((silo, "approve", digest))) for silo in job.roster)
        return {silo: record for silo, record in found if record}

    def whole_sizes(self, silos: Iterable[str], dataset: str) -> dict[str, int]:
        """Return the sizes that jobs of formats 1 and 2 rest on."""
        found = ((silo, self._records.get((silo, "spend", dataset))) for silo in silos)
        return {silo: r.entry.size or 0 for silo, r in found if r and isinstance(r.entry, Spend)}

    def sizes(self, silos: Collection[str], dataset: str) -> dict[str, int]:
        """Return roughly how many persons each silo has had, if it has released any size."""
        by_intake = {
            s: persons_in(sizes) for s in silos if (sizes := self.intakes[s].sizes[dataset])
        }
        return self.whole_sizes(silos, dataset) | by_intake

    def least_size_noise(self, silos: Iterable[str], dataset: str) -> float:
        released = (size for silo in silos for size in self.intakes[silo].sizes[dataset])
        return min((size.noise_multiplier for size in released), default=math.inf)

    def requests(self, job: Job, digest: str) -> dict[str, Signed[Requested]]:
        """Return the erasure requests that bind a job and have all their signatures."""
        if digest not in self._binding:
            filed = self.filed(Requested, job, digest)
            asked = {s: r.signed.keys() for r in filed.values() if (s := r.entry.erased_silo)}
            departed = departures.authorised(job.roster, asked, job.gone)
            remaining = job.roster.keys() - departed
            self._binding[digest] = {
                id: request
                for id, request in filed.items()
                if request.entry.erased_silo in (None, *departed)
                and (request.entry.scope != "class" or remaining <= request.signed.keys())
            }
        return self._binding[digest]

    def departures(self, job: Job, digest: str) -> dict[str, Signed[Requested]]:
        """Return the requests that erase a silo from the job, by that silo."""
        if digest not in self._departures:
            requests = self.requests(job, digest).values()
            self._departures[digest] = {s: r for r in requests if (s := r.entry.erased_silo)}
        return self._departures[digest]

    def restrictions(self, job: Job, digest: str) -> dict[str, Signed[Restriction]]:
        """Return all restrictions that were ever filed on the job, lifted ones included."""
        return self.filed(Restriction, job, digest)

    def has_lifted(self, silo: str, request: str) -> bool:
        return self.has(silo, "lift", request)

    def filed(self, kind: type[R], job: Job, digest: str) -> dict[str, Signed[R]]:
        """Return the requests on an approved job, the oldest first, whoever has yet to sign."""
        if (kind, digest) not in self._filed:
            self._dates.catch_up(self._store.log)
            self._filed[kind, digest] = self._gather(kind, job, digest)
        return self._filed[kind, digest]

    def _gather(self, kind: type[R], job: Job, digest: str) -> dict[str, Signed[R]]:
        own = [item for item in self._requests.items() if isinstance(item[1].entry, kind)]
        if not own:
            return {}
        approvals = self.approvals(job, digest)
        entries: dict[str, R] = {}
        signed: defaultdict[str, dict[str, Record]] = defaultdict(dict)
        received: dict[str, Moment] = {}
        sealed_out, owners = self._sealed_out(digest), self._owners(job)
        for (silo, name, subject), record in sorted(own, key=self._age):
            entry, arrived = record.entry, self._received[silo, name, subject]
            if not (isinstance(entry, kind) and entry.dataset == job.dataset and silo in approvals):
                continue
            if entry.scope == "person" and owners[subject] != silo:
                continue
            # Ignore what an erased silo files later: its certificate covers all its rows.
            if silo in sealed_out and arrived.is_after(sealed_out[silo]):
                continue
            signed[subject][silo], received[subject] = record, arrived
            start = self._bound_from.get((silo, digest))
            if start and binds(record, start, self.get(silo, "close", f"{digest} retired")):
                entries.setdefault(subject, entry)
                if getattr(entry, "erased_silo", None) == silo:
                    entries[subject], signed[subject] = entry, {silo: record} | signed[subject]
        return {
            subject: Signed(
                entry,
                signed[subject],
                received[subject],
                min(self._dates.of(digest, *one) for one in signed[subject].items()),
            )
            for subject, entry in entries.items()
        }

    def _age(self, item: tuple[tuple[str, str, str], Record]) -> tuple[float, float, int]:
        """Return the key that sorts statements by arrival, even if the wall clock was changed."""
        arrived = self._received[item[0]]
        return arrived.uptime, arrived.time, item[1].head.seq

    def _owners(self, job: Job) -> dict[str, str | None]:
        """Return, by request id, the silo that filed it first; None for a class's or a silo's id.

        Each id is served once. A silo that filed a person under another request's id could
        otherwise have that request count as served.
        """
        data, dataset = job.spec.data, job.dataset
        classes = [
            ErasedClass.among(data.label.classes, c, data.label_column) for c in data.label.classes
        ]
        derived = [departure_id(dataset, silo) for silo in job.roster]
        derived += [erased.request_id(dataset) for erased in classes]
        owners: dict[str, str | None] = {}
        for key, record in sorted(self._requests.items(), key=self._age):
            if isinstance(entry := record.entry, Request):
                owners.setdefault(entry.request, key[0])
                if isinstance(entry, Requested) and entry.scope != "person":
                    derived.append(entry.request)
        return owners | dict.fromkeys(derived)

    def _sealed_out(self, digest: str) -> dict[str, Record]:
        """Return each erased silo's first certificate."""
        issued = reversed(list(self._store.entries(Certificate, digest)))
        return {entry.erased_silo: record for record, entry in issued if entry.erased_silo}


def _subject(record: Record) -> str | None:
    match record.entry:
        case Approved(job_digest=subject) | Request(request=subject) | Lifted(request=subject):
            return subject
        case AmendmentApproved(amendment=amendment):
            return amendment.digest
        case Amended(amendment=subject):
            return subject
        case Spend(purpose=Purpose.SIZE, intakes=None, size=int(), dataset=name):
            return name if is_dataset_name(name) else None
        case Closed(job_digest=job, reason=reason):
            return f"{job} {reason}"
        case Spend(purpose=Purpose.SIZE | Purpose.MONITORING):
            return record.head.digest
        case Sealed() | TrainingBegun() | IntakesLost() | Policy():
            return record.head.digest
    return None
