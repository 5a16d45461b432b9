"""The two steps before a training: each silo closes an intake, and then begins the training.

Between them the coordinator knows the sizes, and can call off a refresh that has too few persons.
Each step returns the silos that failed it, and why.
"""

from collections.abc import Collection

from rescind_coordinator.aggregation.attempt import new_task
from rescind_coordinator.jobs.context import JobContext
from rescind_core.errors import ProtocolError
from rescind_proto import pb


async def close_intakes(
    job: JobContext, silos: Collection[str], *, for_monitoring: bool = False
) -> dict[str, str]:
    """Have each silo release the noised size of its newest intake, unless it has just done so."""
    approved = job.approved

    def order(silo: str) -> pb.Command:
        intake = pb.Intake(
            number=len(job.statements.intakes[silo].sizes[approved.dataset]),
            for_monitoring=for_monitoring,
        )
        return pb.Command(count=new_task(job, pb.Task(size=intake)))

    def take(silo: str, reply: pb.Reply) -> None:
        if not _has_released(job, silo):  # Its charge came with the reply, or before.
            raise ProtocolError("its ledger has no size for this job")

    due = [silo for silo in silos if not _has_released(job, silo)]
    async with job.pool.open_session(due, job.digest) as session:
        await session.ask(order, take)
    return session.dropped


async def begin_training(job: JobContext, silos: Collection[str]) -> dict[str, str]:
    """Take both steps at those of these silos that have not begun the job's latest training."""
    if not (due := set(silos) - job.roster.sizes.keys()):
        return {}
    failed = await job.catch_up_silos()
    failed |= await close_intakes(job, due - failed.keys())

    def take(silo: str, reply: pb.Reply) -> None:
        if silo not in job.roster.sizes:
            raise ProtocolError("its ledger does not show that the training has begun")

    if job.approved.has_intakes:
        async with job.pool.open_session(due - failed.keys(), job.digest) as session:
            await session.ask(pb.Command(open_training=job.roster.training), take)
        failed |= session.dropped
    return {silo: why for silo, why in failed.items() if silo in due}


async def take_in_newcomers(job: JobContext) -> None:
    """Have members that were never in a training begin the latest, so that they can serve erasures.

    They count towards the threshold, even if the refresh that was to take them in never ran.
    """
    if job.log.amendment:
        members = job.pool.connections.keys() & job.roster.still_training()
        await begin_training(job, members - job.roster.trainings().keys())


def _has_released(job: JobContext, silo: str) -> bool:
    if not job.approved.has_intakes:
        return silo in job.roster.sizes
    if (size := job.statements.intakes[silo].unused.get(job.digest)) is None:
        return False
    # One from before a refresh or an evaluation that has ended may lack the persons since.
    stopped, arrival = job.log.refreshes.stopped, job.statements.arrival(silo, size)
    ends = (stopped[0] if stopped else None, job.log.measurements.answered)
    return all(arrival.is_after(end) for end in ends if end)
