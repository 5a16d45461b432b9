"""The methods that train an adapter on a frozen base. They differ in its places and in the loss."""

import asyncio
from collections.abc import Sequence

import numpy as np

from rescind_coordinator.aggregation.secure_sum import secure_sum
from rescind_coordinator.erasure import runs, validation
from rescind_coordinator.jobs.context import ActiveJob
from rescind_coordinator.storage.tables import ErasureRow
from rescind_core.kinds.methods import REREADING, Loss
from rescind_learning.unlearning.fused.adapter import ranked_layers
from rescind_ledger.entries.certificate import Check
from rescind_proto import pb


async def fused(job: ActiveJob, run: ErasureRow) -> bool:
    """Zhong et al., CVPR 2025. Only the sparse adapter's values cross the wire."""
    if not (runs.classes_of(job, run) and job.approved.spec.data.label.classes):
        leaving = not run.restricts and runs.leavers_of(job, run)
        return await sparse_repair(job, run, Loss.OVERWRITE if leaving else Loss.RETAIN)
    if not await sparse_repair(job, run, Loss.RULE_OUT):
        return False
    plan = job.approved.plan
    # A failed check earns another run, but never the last: a later class would cost the model.
    while (
        run.rounds < plan.erasure_runs * plan.repair_rounds
        and runs.rounds_left(job, run) >= 2 * plan.repair_rounds
    ):
        await validation.check(job, run)
        if Check(**run.check).judged().verdict != "failed":
            break
        before = run.rounds
        await _train(job, run, [Loss.RULE_OUT] * (before + plan.repair_rounds))
        if run.rounds == before:
            break
    return True


async def fedquit(job: ActiveJob, run: ErasureRow) -> bool:
    """Mora et al. One round on the rows to forget, and ordinary rounds to recover."""
    return await _dense_repair(job, run, Loss.FEDQUIT, forgetting=1)


async def scrub(job: ActiveJob, run: ErasureRow) -> bool:
    """Kurmanji et al., 2023. As there, the last rounds are on the retained rows alone."""
    return await _dense_repair(job, run, Loss.SCRUB, forgetting=job.approved.plan.repair_rounds)


async def bad_teacher(job: ActiveJob, run: ErasureRow) -> bool:
    """Chundawat et al., 2023."""
    loss = Loss.BAD_TEACHER
    return await _dense_repair(job, run, loss, forgetting=job.approved.rounds_of(loss))


async def sparse_repair(job: ActiveJob, run: ErasureRow, loss: Loss) -> bool:
    if not run.layers:
        await _choose_layers(job, run, loss)
    return await _train(job, run, [loss] * job.approved.rounds_of(loss))


async def _dense_repair(job: ActiveJob, run: ErasureRow, loss: Loss, *, forgetting: int) -> bool:
    run.layers, recovering = list(job.network.layers), job.approved.rounds_of(loss) - forgetting
    return await _train(job, run, [loss] * forgetting + [Loss.RECOVER] * recovering)


async def _choose_layers(job: ActiveJob, run: ErasureRow, loss: Loss) -> None:
    # If failed attempts have used up the rankings, the layers nearest the output will do.
    layers, wanted = list(reversed(job.network.layers)), job.approved.plan.adapter_layers
    entries = []
    if wanted < len(layers):
        job.report("ranking layers")
        query = pb.Task(model=run.start, loss=loss, ranking=runs.describe(job, run))
        if total := await secure_sum(
            job, query, len(layers), optional=runs.can_do_without(job, run)
        ):
            layers, entries = ranked_layers(job.network, total.vector), [total.entry]
    run.layers = layers[:wanted]
    job.store.save(run, *entries)


async def _train(job: ActiveJob, run: ErasureRow, losses: Sequence[Loss]) -> bool:
    adapter = runs.adapter_of(job, run)
    if run.adapter is None:
        run.adapter = await job.checkpoints.keep(adapter, np.zeros(len(adapter), np.float32))
    values = await job.checkpoints.weights(adapter, run.adapter)

    for loss in losses[run.rounds :]:
        job.report("training the adapter", run.rounds, len(losses))
        round = run.rounds % job.approved.rounds_of(loss)
        total = await secure_sum(
            job,
            pb.Task(model=run.start, loss=loss, round=round, repair=runs.describe(job, run)),
            len(adapter),
            optional=runs.can_do_without(job, run),
            holders=runs.holders_of(job, run) if loss in REREADING else frozenset(),
        )
        if total is None:
            break
        await asyncio.to_thread(total.move, values)
        run.adapter = await job.checkpoints.keep(adapter, values)
        run.count(total.entry)
        run.check = {}  # It was of the values before.
        job.store.save(run, total.entry)
        await job.checkpoints.tidy()
    job.report("training the adapter", run.rounds, len(losses))
    if run.rounds == 0:
        run.layers, run.adapter = [], None
    return run.rounds > 0
