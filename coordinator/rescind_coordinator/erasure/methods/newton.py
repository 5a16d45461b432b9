"""The Newton step (Guo et al., 2020). The coordinator solves it, from one secure sum."""

import asyncio
import math

from rescind_coordinator.aggregation.attempt import Holders
from rescind_coordinator.aggregation.secure_sum import Shortfall, secure_sum
from rescind_coordinator.erasure import runs
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.storage.runs import ErasureRun
from rescind_core.kinds.methods import Loss
from rescind_core.kinds.tasks import Purpose
from rescind_learning.unlearning import newton
from rescind_proto import pb


async def step(job: JobContext, run: ErasureRun) -> bool:
    if run.progress.base:
        return True
    job.report("summing curvature")
    layout = job.model.layout
    query = pb.Task(model=run.start, loss=Loss.NEWTON, repair=runs.describe(job, run))
    total = await secure_sum(
        job,
        query,
        newton.length(layout),
        optional=True,
        holders=Holders(runs.holders_of(job, run)),
    )
    if isinstance(total, Shortfall):
        return False
    mechanism = job.approved.mechanism(Purpose.REPAIR)
    deviation = total.noise / (math.sqrt(mechanism.steps) * mechanism.sample_rate)
    move = await asyncio.to_thread(newton.step, layout, total.vector, deviation=deviation)
    weights = await job.checkpoints.weights(layout, run.start)
    weights[: layout.trained] += move
    run.progress.base = await job.checkpoints.keep(layout, weights)
    run.progress.count(total.entry)
    job.store.save(run, total.entry)
    return True
