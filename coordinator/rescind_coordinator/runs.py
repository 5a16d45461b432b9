"""What follows from the requests that one run of a method serves."""

import os
from collections.abc import Iterable, Mapping, Sequence

from rescind_coordinator.active_job import ActiveJob
from rescind_coordinator.statements import Signed
from rescind_coordinator.tables import ErasureRow
from rescind_crypto.mechanism import Method
from rescind_learning.adapter import Adapter
from rescind_learning.methods import Loss
from rescind_learning.network import Weights
from rescind_learning.sharding import Place
from rescind_ledger.silo_entries import ErasedClass, Requested, Restriction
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


def rounds_used(job: ActiveJob, *unsaved: ErasureRow) -> int:
    """A restriction that was sealed as it is shares its seed, and its rounds, with the erasure."""
    rows = (*job.store.rows(ErasureRow, job=job.digest), *unsaved)
    return sum({run.seed: run.rounds for run in rows}.values())


def reserve_is_low(job: ActiveJob, run: ErasureRow) -> bool:
    """Say whether the method's rounds, run once more, would reach into those of the last run."""
    plan, used = job.approved.plan, rounds_used(job, run)
    needed = job.approved.rounds_of(Loss.RECOVER if run.is_dense else Loss.RETAIN)
    return plan.bound is not None and used + needed > (plan.erasure_runs - 1) * plan.repair_rounds


def must_spare_the_reserve(job: ActiveJob, run: ErasureRow) -> bool:
    """The last run is left to a request that without a repair would cost the whole model."""
    only_run = job.approved.plan.erasure_runs == 1
    return (run.restricts or dp_covers(job, run)) and not only_run and reserve_is_low(job, run)


def adapter_of(job: ActiveJob, run: ErasureRow) -> Adapter:
    return job.approved.adapter(job.network, run.layers, run.seed, dense=run.is_dense)


def describe(job: ActiveJob, run: ErasureRow, requests: Iterable[str] | None = None) -> pb.Erasure:
    """Give the signed requests and the adapter so far. One signature a request is enough."""
    relayed = (request.main_signature for request in _requests_of(job, run, requests))
    return pb.Erasure(
        requests=[pb.Relayed(silo=silo, line=record.line) for silo, record in relayed],
        seed=run.seed,
        adapter=pb.Adapter(layers=run.layers, values=run.adapter or "", dense=run.is_dense),
    )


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
    return adapter.merge(base, await job.shelf.weights(adapter, run.adapter))
