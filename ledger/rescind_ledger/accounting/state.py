"""A silo's state, derived from its ledger alone.

The gate and the verifier share this code, so a release is checked by the same rules before it
leaves and in an audit.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime

from rescind_core.kinds.tasks import TASKS, Purpose
from rescind_crypto.mechanism import Mechanism, all_allowances
from rescind_ledger.accounting import rdp
from rescind_ledger.accounting.rdp import Charges
from rescind_ledger.entries.binding import binds
from rescind_ledger.entries.chain import Record
from rescind_ledger.entries.head import Head
from rescind_ledger.entries.silo import (
    Approved,
    Closed,
    Departed,
    ErasedClass,
    Lifted,
    Pinned,
    Policy,
    Registered,
    Request,
    Requested,
    Restriction,
    RunningTotal,
    Sealed,
    Spend,
    departure_id,
)

Interval = tuple[float, float]


class LedgerState:
    def __init__(self) -> None:
        self.heads: list[Head] = []
        self.policy = Policy()
        self.pins: dict[str, str] = {}
        """By peer: the fingerprint that this silo trusts."""
        self.datasets: dict[str, Registered] = {}
        self.approvals: dict[str, Approved] = {}
        self.closed: dict[str, Closed] = {}
        self.requests: dict[str, Requested] = {}
        self.restrictions: dict[str, Restriction] = {}
        self.filings: dict[str, Record] = {}
        """By id: the entry of each of `requests`."""
        self._approved_at: dict[str, Record] = {}
        """By job: the entry of its first approval."""
        self.lifted: set[str] = set()
        self.statements: list[Record] = []
        """The records of all approvals, requests and lifts, in order."""
        self.departed: defaultdict[str, set[str]] = defaultdict(set)
        """By job: the departed silos, which were erased from its roster."""
        self.slice_checkpoints: dict[tuple[str, int, int], str] = {}
        """By job, shard and slice: the digest of the weights that last began training on it."""
        self.running_totals: dict[tuple[str, str], str] = {}
        """By job and request: the digest of the rounds for which a running total was released."""
        self.sizes: dict[str, tuple[Spend, Record]] = {}
        """By dataset: the charge that released its noised size."""
        self.tasks: set[str] = set()
        """The digests of the tasks that were answered with a release."""
        self.seals: defaultdict[str, list[tuple[Sealed, Record]]] = defaultdict(list)
        """By job: its `seal` entries."""
        self.sealed: defaultdict[str, dict[str, tuple[Sealed, Record]]] = defaultdict(dict)
        """By job and request: the `seal` entry that covers it."""
        self.last_trained: dict[tuple[str, float], float] = {}
        """By job and a cohort's start: that cohort's end in the latest round of training."""
        self.history: defaultdict[str, list[tuple[datetime, Mechanism]]] = defaultdict(list)
        """By dataset: each charge."""
        self.widest_caps: dict[str, float] = {}
        """By dataset: the highest ε that its budget had at the time of any charge."""
        self._within_bound: dict[str, bool] = {}
        self._uses: defaultdict[tuple[str, Purpose, bool], Counter[Interval]] = defaultdict(Counter)
        self._by_dataset: defaultdict[str, Counter[Mechanism]] = defaultdict(Counter)

    def add(self, record: Record) -> None:
        """Apply the next entry. It is not checked here: see `verify.replay`."""
        self.heads.append(record.head)
        match entry := record.entry:
            case Policy():
                self.policy = entry
            case Pinned():
                self.pins[entry.peer] = entry.fingerprint
            case Registered():
                self.datasets[entry.dataset] = entry
            case Approved():
                self.approvals[entry.job_digest] = entry
                self._approved_at.setdefault(entry.job_digest, record)
                self.statements.append(record)
                self._within_bound.clear()
            case Closed():
                if not self.is_cancelled(entry.job_digest):
                    self.closed[entry.job_digest] = entry
            case Requested():
                self.requests[entry.request], self.filings[entry.request] = entry, record
                self.statements.append(record)
            case Restriction():
                self.restrictions[entry.request] = entry
                self.statements.append(record)
            case Lifted():
                self.lifted.add(entry.request)
                self.statements.append(record)
            case Departed():
                self.departed[entry.job_digest].add(entry.silo)
            case RunningTotal():
                self.running_totals |= {
                    (entry.job_digest, id): entry.rounds for id in entry.requests
                }
                self.tasks.add(entry.task)
            case Sealed():
                self.seals[entry.job_digest].append((entry, record))
                self.sealed[entry.job_digest] |= dict.fromkeys(entry.requests, (entry, record))
            case Spend():
                self.tasks.add(entry.task)
                self._uses[entry.job_digest, entry.purpose, entry.secondary][entry.cohort] += 1
                if TASKS[entry.purpose].trains:
                    self.last_trained[entry.job_digest, entry.cohort[0]] = entry.cohort[1]
                if opening := entry.opening:
                    self.slice_checkpoints[entry.job_digest, opening.shard, opening.slice] = (
                        opening.weights
                    )
                self._by_dataset[entry.dataset][entry.mechanism] += 1
                self.history[entry.dataset].append((record.time, entry.mechanism))
                if (registered := self.datasets.get(entry.dataset)) and registered.cap:
                    widest = max(registered.cap.epsilon, self.widest_caps.get(entry.dataset, 0))
                    self.widest_caps[entry.dataset] = widest
                if entry.purpose is Purpose.SIZE:
                    self.sizes[entry.dataset] = (entry, record)
                    self._within_bound.clear()

    def holds(self, head: Head) -> bool:
        return head.seq <= len(self.heads) and self.heads[head.seq - 1] == head

    def in_force(self, dataset: str) -> list[Request]:
        """Return a dataset's erasure requests, and its restrictions that were not lifted."""
        filed = [*self.requests.values(), *self.restrictions.values()]
        lifted = self.lifted - self.requests.keys()
        return [r for r in filed if r.dataset == dataset and r.request not in lifted]

    def suppressed_classes(self, dataset: str) -> list[ErasedClass]:
        return [r.erased_class for r in self.in_force(dataset) if r.erased_class]

    def requests_binding(self, job_digest: str) -> set[str]:
        """Return the ids of the erasures and restrictions that apply to an approved job."""
        entries = (r.entry for r in self.statements if binds(r, self._approved_at[job_digest]))
        return {entry.request for entry in entries if isinstance(entry, Request)}

    def jobs_bound_by(self, request: str) -> list[Approved]:
        """Return the approvals of the jobs that an erasure request applies to."""
        filed = self.filings[request]
        return [self.approvals[job] for job, at in self._approved_at.items() if binds(filed, at)]

    def has_erased(self, dataset: str, silo: str) -> bool:
        return departure_id(dataset, silo) in self.requests

    def is_cancelled(self, job_digest: str) -> bool:
        return job_digest in self.closed and self.closed[job_digest].reason == "cancelled"

    def has_model(self, job_digest: str) -> bool:
        """Return whether a job's model still exists here: not cancelled, and not destroyed."""
        destroyed = any(seal.model is None for seal, _ in self.seals[job_digest])
        return not destroyed and not self.is_cancelled(job_digest)

    def serves(self, job_digest: str, purpose: Purpose) -> bool:
        """Return whether the silo still answers a job's tasks of this kind."""
        closed = self.closed.get(job_digest)
        return not closed or (closed.reason == "withdrawn" and TASKS[purpose].for_erasure)

    def promised(self, dataset: str, *further: Approved) -> Charges:
        """Return what a dataset has spent, plus all that approved and `further` jobs may spend."""
        approvals = [one for one in self.approvals.values() if one.dataset == dataset]
        return self._committed([*approvals, *further], self.serves)

    def spent(self, dataset: str) -> Charges:
        return Counter(self._by_dataset[dataset])

    def times_left(
        self,
        approval: Approved,
        purpose: Purpose,
        *,
        secondary: bool = False,
        within: Interval = (0, 1),
    ) -> float:
        """Return how many uses of an allowance are left for the most-read person in `within`."""
        allowance = approval.allowance(purpose, secondary=secondary)
        if allowance is None or not self.serves(approval.job_digest, purpose):
            return 0
        uses = self._uses[approval.job_digest, purpose, secondary]
        # That person is at the start of some cohort.
        starts = {within[0], *(start for start, _ in uses if within[0] <= start < within[1])}
        most = max(sum(n for c, n in uses.items() if c[0] <= start < c[1]) for start in starts)
        return (allowance.times or math.inf) - most

    def affords(
        self, approval: Approved, purpose: Purpose, mechanism: Mechanism, *, secondary: bool = False
    ) -> bool:
        """Return whether one more release fits its allowance, and both privacy budgets."""
        allowance = approval.allowance(purpose, secondary=secondary)
        if allowance is None or not mechanism.is_within(allowance.mechanism):
            return False
        if self.times_left(approval, purpose, secondary=secondary, within=mechanism.cohort) < 1:
            return False
        if approval.job_digest not in self._within_bound:
            self._within_bound[approval.job_digest] = self.fits_job_budget(approval)
        after = self._by_dataset[approval.dataset].copy()
        after[mechanism] += 1
        return self._within_bound[approval.job_digest] and rdp.fits(
            after, self.datasets[approval.dataset].cap
        )

    def fits_job_budget(self, approval: Approved) -> bool:
        """Return whether a job stays within its own budget if it uses every allowance in full."""
        return rdp.fits(self._committed([approval], lambda *_: True), approval.bound)

    def fits_dataset_budget(self, approval: Approved) -> bool:
        """Return whether the dataset's budget covers this job and all other approved jobs."""
        dataset = approval.dataset
        return rdp.fits(self.promised(dataset, approval), self.datasets[dataset].cap)

    def _committed(
        self, approvals: Iterable[Approved], is_open: Callable[[str, Purpose], bool]
    ) -> Charges:
        """Total the allowances of jobs on one dataset: open ones in full, and closed ones as used.

        The dataset's size is released once, and every job's model depends on it. So it counts once,
        with the noise that it really had, whichever job released it.
        """
        total: defaultdict[Mechanism, float] = defaultdict(float)
        sizes = []
        for approval in approvals:
            for purpose, secondary, allowance in all_allowances(approval.allowances):
                mechanism, job = allowance.mechanism, approval.job_digest
                if purpose is Purpose.SIZE and (released := self.sizes.get(approval.dataset)):
                    sizes.append(released[0].mechanism)
                elif not is_open(job, purpose):
                    for cohort, times in self._uses[job, purpose, secondary].items():
                        total[mechanism.model_copy(update={"cohort": cohort})] += times
                elif purpose is Purpose.SIZE:
                    sizes.append(mechanism)
                else:
                    total[mechanism] += allowance.times or math.inf
        if sizes:
            total[min(sizes, key=lambda size: size.noise_multiplier)] += 1
        return total
