"""What follows from the requests that one run of a method serves."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence

from rescind_coordinator.jobs.context import ActiveJob
from rescind_coordinator.replicas.index import Signed
from rescind_coordinator.storage.tables import ErasureRow
from rescind_core.kinds.methods import Loss, Method
from rescind_core.kinds.tasks import Purpose
from rescind_crypto.identity import PublicIdentity
from rescind_learning.models.layout import Weights
from rescind_learning.unlearning.fused.adapter import Adapter
from rescind_learning.unlearning.sisa import Place
from rescind_ledger.entries.batch import RequestBatch
from rescind_ledger.entries.chain import Record, read_record
from rescind_ledger.entries.coordinator import Summed
from rescind_ledger.entries.silo import ErasedClass, Request, Requested, Restriction, Run
from rescind_proto import pb


def new(job: ActiveJob, requests: list[str], method: Method | None) -> ErasureRow:
    return ErasureRow(
        job=job.digest,
        number=len(job.store.rows(ErasureRow, job=job.digest)) + 1,
        requests=requests,
        model_before=job.row.model,
        seed=os.urandom(32),
        method=method,
    )


def classes_of(job: ActiveJob, run: ErasureRow) -> list[ErasedClass]:
    return [c for request in _requests_of(job, run) if (c := request.entry.erased_class)]


def closed_outputs(job: ActiveJob, *open_runs: ErasureRow) -> list[int]:
    """Include those of earlier erasures, which training again would have opened."""
    sealed = [run for run in job.erasures() if run.stage == "sealed"]
    return job.approved.outputs_of(
        [c for run in (*sealed, *open_runs) for c in classes_of(job, run)]
    )


def leavers_of(job: ActiveJob, run: ErasureRow) -> set[str]:
    requests = job.requests()
    return {silo for id in run.requests if (silo := requests[id].entry.erased_silo)}


def holders_of(job: ActiveJob, run: ErasureRow) -> frozenset[str]:
    """Return the silos that have a person's or a silo's rows to forget. A class is everywhere."""
    return frozenset(
        silo
        for request in _requests_of(job, run)
        for silo in request.signed
        if request.entry.scope == "person" or getattr(request.entry, "erased_silo", None) == silo
    )


def places_of(job: ActiveJob, run: ErasureRow) -> list[Place]:
    requests, plan = job.requests(), job.approved.plan
    places = (requests[id].entry.places.get(job.digest) for id in run.requests)
    return [p for p in places if p and p[0] < plan.shards and p[1] < plan.slices]


def dp_covers(job: ActiveJob, run: ErasureRow) -> bool:
    """Say whether the run's guarantee holds with no repair: for persons, in a private job."""
    persons = all(request.entry.scope == "person" for request in _requests_of(job, run))
    return persons and job.approved.plan.bound is not None


def can_do_without(job: ActiveJob, run: ErasureRow) -> bool:
    """Say whether the model survives a repair that cannot run, so that none need wait."""
    return run.restricts or run.method != "fused" or dp_covers(job, run)


def is_secondary(job: ActiveJob, run: ErasureRow) -> bool:
    """Say whether the run is for persons or restrictions alone, in a private job."""
    return job.approved.plan.bound is not None and (run.restricts or dp_covers(job, run))


def _has_two_reserves(job: ActiveJob) -> bool:
    """A job of format 1 or 2 has one, which all requests share."""
    return any(allowance.secondary for allowance in job.approved.plan.allowances.values())


def rounds_used(job: ActiveJob, *, secondary: bool = False) -> int:
    """Count the rounds that one part of the reserve has paid for."""
    sums = (one for _, one in job.store.entries(Summed, job.digest) if one.secondary == secondary)
    return sum(one.purpose in (Purpose.REPAIR, Purpose.RETRAINING) for one in sums)


def rounds_left(job: ActiveJob, run: ErasureRow) -> float:
    """Return how many rounds of repair the run's part of the reserve can still pay for."""
    plan, secondary = job.approved.plan, is_secondary(job, run)
    if plan.bound is None:
        return math.inf
    if Purpose.REPAIR not in plan.allowances or (secondary and not _has_two_reserves(job)):
        return 0
    return plan.erasure_runs * plan.repair_rounds - rounds_used(job, secondary=secondary)


def must_spare_the_reserve(job: ActiveJob, run: ErasureRow) -> bool:
    """Say whether a run for persons or restrictions has to go without its repair.

    What is left belongs to classes and silos, which without a repair cost the whole model.
    """
    approved, plan = job.approved, job.approved.plan
    if run.rounds or Purpose.REPAIR not in plan.allowances or not is_secondary(job, run):
        return False
    needed = approved.rounds_of(Loss.RECOVER if run.is_dense else Loss.RETAIN)
    return rounds_left(job, run) < min(needed, plan.erasure_runs * plan.repair_rounds)


def adapter_of(job: ActiveJob, run: ErasureRow) -> Adapter:
    return job.approved.adapter(job.network, run.layers, run.seed, dense=run.is_dense)


def describe(job: ActiveJob, run: ErasureRow, requests: Iterable[str] | None = None) -> pb.Erasure:
    """Give the requests and the adapter so far.

    One signature a request is enough, and one request stands for all persons who are alike to the
    other silos. So a task stays small, however many persons it is for.
    """
    relayed: dict[object, tuple[str, Record]] = {}
    persons = []
    for request in _requests_of(job, run, requests):
        entry, (silo, record) = request.entry, request.main_signature
        likeness: object = entry.request
        if entry.scope == "person":
            persons.append(entry.request)
            erases = isinstance(entry, Requested) and (entry.method, entry.places.get(job.digest))
            likeness = silo, erases
        relayed.setdefault(likeness, (silo, record))
    return pb.Erasure(
        requests=[pb.Relayed(silo=silo, line=record.line) for silo, record in relayed.values()],
        persons=bytes.fromhex("".join(persons)),
        secondary=is_secondary(job, run) and _has_two_reserves(job),
        seed=run.seed,
        adapter=pb.Adapter(layers=run.layers, values=run.adapter or "", dense=run.is_dense),
    )


def as_charged(job: ActiveJob, erasure: pb.Erasure, loss: Loss) -> Run:
    """Return how each silo's charge must name the run that `describe` gave."""
    roster = job.approved.roster
    entries = [
        read_record(one.line, PublicIdentity(roster[one.silo])).entry for one in erasure.requests
    ]
    batch = RequestBatch.of([e for e in entries if isinstance(e, Request)], erasure.persons).digest
    return Run(seed=erasure.seed.hex(), requests=batch, loss=loss, secondary=erasure.secondary)


def _requests_of(
    job: ActiveJob, run: ErasureRow, ids: Iterable[str] | None = None
) -> Sequence[Signed[Requested] | Signed[Restriction]]:
    filed: Mapping[str, Signed[Requested] | Signed[Restriction]] = job.requests()
    if run.restricts:
        filed = job.statements.restrictions(job.approved, job.digest)
    return [filed[id] for id in ids or run.requests]


async def merged(job: ActiveJob, base: Weights, run: ErasureRow) -> Weights:
    if run.adapter is None:
        return base
    adapter = adapter_of(job, run)
    return adapter.merge(base, await job.checkpoints.weights(adapter, run.adapter))
