"""FedQUIT, SCRUB and Bad Teaching: methods that change every weight, and differ in their loss."""

from rescind_coordinator.erasure.methods.adapter_rounds import train_adapter
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.storage.runs import ErasureRun
from rescind_core.kinds.methods import Loss


async def fedquit(job: JobContext, run: ErasureRun) -> bool:
    """Run FedQUIT (Mora et al.): one round on the rows to forget, then rounds of recovery."""
    return await _dense_repair(job, run, Loss.FEDQUIT, forgetting=1)


async def scrub(job: JobContext, run: ErasureRun) -> bool:
    """Run SCRUB (Kurmanji et al., 2023). Its last rounds are on the retained rows alone."""
    return await _dense_repair(job, run, Loss.SCRUB, forgetting=job.approved.plan.repair_rounds)


async def bad_teacher(job: JobContext, run: ErasureRun) -> bool:
    """Run Bad Teaching (Chundawat et al., 2023)."""
    loss = Loss.BAD_TEACHER
    return await _dense_repair(job, run, loss, forgetting=job.approved.rounds_of(loss))


async def _dense_repair(job: JobContext, run: ErasureRun, loss: Loss, *, forgetting: int) -> bool:
    run.progress.layers, recovering = (
        list(job.model.layout.layers),
        job.approved.rounds_of(loss) - forgetting,
    )
    return await train_adapter(job, run, [loss] * forgetting + [Loss.RECOVER] * recovering)
