"""FUSED (Zhong et al., CVPR 2025): overwrite a model with a sparse adapter.

The base stays frozen and stays where it is. Only the adapter's values cross the wire.
"""

import asyncio

import numpy as np

from rescind_coordinator.active_job import ActiveJob
from rescind_coordinator.secure_sum import Total, secure_sum
from rescind_coordinator.tables import ErasureRow
from rescind_coordinator.training import estimate
from rescind_learning import metrics, ranking
from rescind_learning.adapter import Adapter
from rescind_ledger.certificate import Check
from rescind_proto import pb


async def repair(job: ActiveJob, run: ErasureRow) -> bytes | None:
    """Return the repaired model, or None if no round could run or none changed anything."""
    if not run.layers:
        await _choose_layers(job, run)
    adapter = job.adapter_of(run)
    await _train_adapter(job, run, adapter)
    if run.rounds == 0:
        return None
    if not run.check:
        await _check(job, run)
    base = job.network.parse(await job.load(run.model_before))
    values = adapter.parse(await job.load(run.adapter))
    # A rare class gives the repair little to push with, so its output is closed as well. This
    # comes after the check, which a closed output would pass whatever the repair had done.
    merged = adapter.repaired(base, values, job.approved.outputs_of(job.classes_of(run)))
    return None if np.array_equal(merged, base) else job.network.serialise(merged)


async def _choose_layers(job: ActiveJob, run: ErasureRow) -> None:
    # If failed attempts have used up the rankings, the layers nearest the output will do.
    layers, wanted = list(reversed(job.network.layers)), job.approved.plan.adapter_layers
    entries = []
    if wanted < len(layers):
        job.report("ranking layers")
        if total := await _sum(job, run, pb.Task(ranking=job.describe(run)), len(layers)):
            layers, entries = ranking.ranked_layers(job.network, total.vector), [total.entry]
    run.layers = layers[:wanted]
    job.store.save(run, *entries)


async def _train_adapter(job: ActiveJob, run: ErasureRow, adapter: Adapter) -> None:
    rounds = job.approved.plan.repair_rounds
    if run.adapter is None:
        zeros = adapter.serialise(np.zeros(len(adapter), np.float32))
        run.adapter = await asyncio.to_thread(job.checkpoints.put, zeros)
    values = adapter.parse(await job.load(run.adapter))

    while run.rounds < rounds:
        job.report("training the adapter", run.rounds, rounds)
        if (total := await _sum(job, run, pb.Task(repair=job.describe(run)), len(adapter))) is None:
            return
        total.move(values)
        run.adapter = await asyncio.to_thread(job.checkpoints.put, adapter.serialise(values))
        run.rounds += 1
        run.upload_bytes += total.entry.upload_bytes
        run.download_bytes += total.entry.download_bytes
        job.store.save(run, total.entry)
    job.report("training the adapter", run.rounds, rounds)


async def _check(job: ActiveJob, run: ErasureRow) -> None:
    if total := await _sum(job, run, pb.Task(check=job.describe(run)), metrics.CHECK_LENGTH):
        figures = [estimate(figure) for figure in metrics.check(total.vector, total.noise)]
        run.check = Check(
            retained_before=figures[0],
            retained_after=figures[1],
            forgotten_classes=job.classes_of(run),
            forgotten_before=figures[2],
            forgotten_after=figures[3],
        ).model_dump()
        job.store.save(run, total.entry)


async def _sum(job: ActiveJob, run: ErasureRow, query: pb.Task, length: int) -> Total | None:
    query.model = run.model_before or ""
    return await secure_sum(job, query, length, optional=job.dp_covers(run))
