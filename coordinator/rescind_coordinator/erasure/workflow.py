"""The life of an erasure: batch the requests, repair, check, merge, seal."""

import dataclasses
import logging
from collections import defaultdict

from rescind_coordinator.erasure import runs, sealing, validation
from rescind_coordinator.erasure.methods import WORKFLOWS
from rescind_coordinator.jobs import recovery
from rescind_coordinator.jobs.context import ActiveJob
from rescind_coordinator.storage.tables import ErasureRow, Row
from rescind_core.kinds.methods import METHODS, Method
from rescind_learning.unlearning import methods
from rescind_learning.unlearning.closing import close_outputs
from rescind_ledger.entries.certificate import Check
from rescind_ledger.entries.chain import Entry
from rescind_ledger.entries.coordinator import ModelMade
from rescind_proto.channel import LARGEST_BATCH

_TOLERATED_LOSS = 0.01  # Of accuracy on the holdout.
_TOLERATED_ERROR = 0.05  # For regression, as a share of the error before.

log = logging.getLogger(__name__)


async def erase(job: ActiveJob) -> None:
    """Finish the run that is under way, or start the next."""
    unfinished = [run for run in job.erasures() if run.stage != "sealed"]
    if not unfinished:
        await job.wait_for_batches(unless=lambda: bool(_ready(job)))
        if not _ready(job):
            return
        unfinished = [_next_run(job)]
        job.store.save(*unfinished)
    (run,) = unfinished
    if run.stage == "repairing":
        run = await _repair(job, run)
        await _replace_model(job, run)
    await sealing.seal(job, run)


def _ready(job: ActiveJob) -> list[str]:
    """Return what is owed, but for the persons of a silo that is still handing over a batch."""
    requests, amid = job.requests(), job.amid_a_batch()
    return [
        id
        for id in job.owed()
        if requests[id].entry.scope != "person" or amid.isdisjoint(requests[id].signed)
    ]


def _within_the_limit(job: ActiveJob, ids: list[str]) -> list[str]:
    """Leave to the next run what one seal could not hold. No batch is cut in two."""
    if len(ids) <= LARGEST_BATCH:
        return ids
    requests, taken = job.requests(), list[str]()
    unfinished: defaultdict[str, list[str]] = defaultdict(list)
    for id in ids:
        (silo, _), entry = requests[id].main_signature, requests[id].entry
        unfinished[silo].append(id)
        if not entry.more and len(taken) + len(batch := unfinished.pop(silo)) <= LARGEST_BATCH:
            taken += batch
    return taken or ids[:LARGEST_BATCH]


def _next_run(job: ActiveJob) -> ErasureRow:
    """Batch what is owed and takes one method. Silos go first, as they change the roster."""
    requests = job.requests()
    ids = recovery.batch_already_sealed(job) or _within_the_limit(job, _ready(job))
    owed = {id: requests[id] for id in ids}
    chosen = {id: job.method_for(request) for id, request in owed.items()}
    silos = {id for id, request in owed.items() if request.entry.scope == "silo"}
    first = min(owed, key=lambda id: (id not in silos, chosen[id] != "retrain"))
    method, batch = chosen[first], [id for id in owed if chosen[id] == chosen[first]]
    if METHODS[method].rereads_with:  # Each scope has other silos add to the sum.
        batch = [id for id in batch if owed[id].entry.scope == owed[first].entry.scope]
    # Retraining leaves out all that is suppressed, so it also serves whoever named no method.
    wider = [id for id in owed if chosen[id] == "retrain" or owed[id].entry.method is None]
    if method == "retrain" and silos <= set(wider):
        batch = wider
    elif not silos <= set(batch):
        batch = [id for id in batch if id in silos]
    leaving = {silo for id in batch if (silo := owed[id].entry.erased_silo)}
    run = runs.new(job, batch, method)
    run.departed = sorted(leaving.union(*(earlier.departed for earlier in job.erasures())))
    for restricted in job.restriction_runs():
        if method == "fused" and _can_be_sealed_as_it_is(job, restricted, batch):
            return dataclasses.replace(
                restricted,
                number=run.number,
                requests=batch,
                departed=run.departed,
                restricts=False,
                stage="repairing",
            )
    return run


def _can_be_sealed_as_it_is(job: ActiveJob, restricted: ErasureRow, batch: list[str]) -> bool:
    filed = job.statements.restrictions(job.approved, job.digest)
    same = {filed[id].entry.erasure for id in restricted.requests} == set(batch)
    return same and restricted.rounds > 0 and restricted.model_before == job.row.model


async def _repair(job: ActiveJob, run: ErasureRow) -> ErasureRow:
    """Run the method, and where it cannot run the next best. In the end that is none."""
    while run.method and run.model_before:
        if not runs.must_spare_the_reserve(job, run) and await WORKFLOWS[run.method](job, run):
            if run.start != run.model_before or run.adapter:
                await validation.check(job, run)
            if not _is_better_retrained(job, run):
                return run
        log.warning("in %s, the method %s gives way to the next best", job.row.name, run.method)
        fresh = runs.new(job, run.requests, _next_best(job, run))
        run = dataclasses.replace(
            fresh, number=run.number, departed=run.departed, model_before=run.model_before
        )
        job.store.save(run)
    run.method = None
    return run


def _is_better_retrained(job: ActiveJob, run: ErasureRow) -> bool:
    """A silo that pulled against the others leaves a hole. Without privacy, a restart is free."""
    check, requests = Check(**run.check), job.requests()
    named = job.approved.spec.erasure.method == "subtract" or any(
        requests[id].entry.method for id in run.requests
    )
    if run.method != "subtract" or named or job.approved.plan.bound:
        return False
    if check.error_before and check.error_after:
        return check.error_after.value > (1 + _TOLERATED_ERROR) * check.error_before.value
    before, after = check.retained_before, check.retained_after
    return bool(before and after and after.value < before.value - _TOLERATED_LOSS)


def _next_best(job: ActiveJob, run: ErasureRow) -> Method | None:
    """After the named method comes auto's, and after a subtraction retraining. Each has one try."""
    requests = [job.requests()[id] for id in run.requests]
    named = {job.method_for(request) for request in requests}
    auto = {
        methods.automatic(job.approved.spec, r.entry.scope, consented=r.consented) for r in requests
    }
    order: list[Method] = [
        choice.pop() if len(choice) == 1 else "retrain" for choice in (named, auto)
    ]
    if "subtract" in order:
        order.append("retrain")
    order = list(dict.fromkeys(order))
    later = order[order.index(run.method) + 1 :] if run.method in order else order
    return later[0] if later else None


async def _replace_model(job: ActiveJob, run: ErasureRow) -> None:
    """Serve the repaired model. Without a repair, the old one stays only if DP covers the run."""
    row, network = job.row, job.network
    changes: list[Row | Entry] = []
    if run.method:
        # A rare class gives a repair little to push with, so its output is closed as well. This
        # comes after the check, which a closed output would pass whatever the repair had done.
        closed = runs.closed_outputs(job, run)
        merged = await runs.merged(job, await job.checkpoints.weights(network, run.start), run)
        run.model_after = await job.checkpoints.keep(
            network, close_outputs(network, merged, closed)
        )
        if run.model_after == run.model_before and not METHODS[run.method].may_change_nothing:
            run.method = run.model_after = None  # A repair that changed nothing is not claimed.
    if run.method:
        own_total = None if run.method == "newton" else run.own_total or row.own_total
        row.own_total = own_total and await job.checkpoints.keep(
            network,
            close_outputs(network, await job.checkpoints.weights(network, own_total), closed),
        )
        if job.approved.spec.erasure.sharded:
            row.shards = run.shards
        changes.append(
            ModelMade(
                job_digest=job.digest,
                model=run.model_after,
                parent=run.model_before,
                rounds=run.rounds,
                requests=tuple(run.requests),
                method=run.method,
                run=run.seed.hex(),
            )
        )
    elif runs.dp_covers(job, run):
        run.model_after = run.model_before
    if run.model_after is None:
        row.own_total, row.shards = None, []
    if run.model_after != run.model_before:
        # Their adapters were trained with the erased data, on the old base. They are made anew.
        changes += [dataclasses.replace(r, stage="dissolved") for r in job.restriction_runs()]
    run.stage, row.strategy_state = "sealing", None
    row.model, row.stage = run.model_after, "serving" if run.model_after else "withdrawn"
    job.store.save(run, row, *changes)
