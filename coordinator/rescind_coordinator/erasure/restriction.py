"""Restrictions (GDPR Art. 18): unlearning that can be lifted, as the base model is kept.

Each restriction's adapter is trained on the base model alone, so any one can be lifted without the
others. Each download is made afresh from the base and the adapters in force, so lifting them
restores the earlier weights bit for bit.
"""

import dataclasses

from rescind_coordinator.erasure import runs, validation
from rescind_coordinator.erasure.methods import fused
from rescind_coordinator.formats import format2
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.jobs.lifecycle import advance_run
from rescind_coordinator.training import intakes
from rescind_crypto.hashing import content_digest
from rescind_learning.unlearning.closing import close_outputs
from rescind_ledger.entries.coordinator import Restricted, Restricting
from rescind_proto.channel import LARGEST_BATCH


def is_behind(job: JobContext) -> bool:
    """Return whether the restrictions that the log shows as applied differ from those in force."""
    last, applied, wanted = job.log.restricted, job.log.restrictions, job.requests.restrictions()
    is_outdated = job.log.is_made_since_restricted or (
        last and format2.closed_outputs_otherwise(last)
    )
    moved = bool(last and wanted and is_outdated)
    return job.row.model is not None and (applied != wanted.keys() or moved)


async def catch_up(job: JobContext) -> None:
    """Drop the adapters of lifted restrictions, train those of new ones, and log the result."""
    await job.wait_for_batches(unless=lambda: bool(job.requests.owed()))
    if job.requests.owed():  # An erasure comes first, and changes the base.
        return
    wanted = job.requests.restrictions()
    lifted = [
        run for run in job.requests.restriction_runs() if not set(run.requests) <= wanted.keys()
    ]
    job.store.save(*(advance_run(run, "dropped") for run in lifted))
    covered = {id for run in job.requests.restriction_runs() for id in run.requests}
    new = [id for id in wanted if id not in covered]
    for start in range(0, len(new), LARGEST_BATCH):
        run = runs.new(job, new[start : start + LARGEST_BATCH], "fused")
        job.store.save(dataclasses.replace(run, restricts=True))

    for run in job.requests.restriction_runs():
        if run.stage == "repairing":
            await intakes.take_in_newcomers(job)
            if not runs.must_go_without_a_repair(job, run) and await fused.fused(job, run):
                await validation.check(job, run)
            job.store.save(advance_run(run, "adapter laid"))
    await job.checkpoints.tidy()

    restrictions = [
        Restricting(
            request=id,
            scope=(entry := wanted[id].entry).scope,
            restricted_class=entry.class_name,
            repaired=run.progress.rounds > 0,
        )
        for run in job.requests.restriction_runs()
        for id in run.requests
    ]
    job.store.save(
        Restricted(
            format=3,
            job_digest=job.digest,
            base=job.row.model,
            model=content_digest(await served_weights(job)),
            restrictions=tuple(restrictions),
        )
    )


async def served_weights(job: JobContext) -> bytes:
    """Return the weights for a download: the base model with every restriction applied."""
    if not (in_force := job.requests.restriction_runs()):
        return await job.checkpoints.load(job.row.model)
    weights = await job.checkpoints.weights(job.model.layout, job.row.model)
    for run in in_force:
        weights = await runs.merged(job, weights, run)
    closed = runs.closed_outputs(job, *in_force)
    return job.model.layout.serialise(close_outputs(job.model.layout, weights, closed))
