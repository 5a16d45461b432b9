"""Ending a job without a model: by cancellation, or because its weights file is lost."""

import dataclasses
from collections.abc import Collection

from rescind_coordinator.connections.pool import ConnectionPool
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.jobs.lifecycle import advance_job, advance_run
from rescind_coordinator.storage.store import Store
from rescind_ledger.entries.coordinator import ENDINGS, Steered
from rescind_proto import pb


async def cancel(job: JobContext) -> None:
    """Destroy all weights, and have each silo do so and free its budget, now or on its return."""
    if job.row.stage != "cancelled":
        dissolved = [
            advance_run(run, "dropped")
            for run in (job.requests.open_run(), *job.requests.restriction_runs())
            if run
        ]
        job.store.save(advance_job(job.row, "cancelled"), *dissolved)
    await job.checkpoints.tidy()
    job.model.probes.keep_only([])
    await close_at(job, job.pool.connections)


async def close_at(job: JobContext, silos: Collection[str]) -> None:
    """Have those of these silos close the job that have approved it, even if they never joined."""
    if due := [silo for silo in silos if job.digest in job.statements.open_jobs(silo)]:
        await order_closing(job.digest, due, job.store, job.pool)


async def order_closing(
    job: str, silos: Collection[str], store: Store, pool: ConnectionPool
) -> None:
    """Send these silos the log entry that ended the job."""
    async with pool.open_session(silos, job) as session:
        await session.ask(pb.Command(close=ending_line(job, store)), lambda *_: None)


def ending_line(job: str, store: Store) -> str:
    return next(r.line for r, steered in store.entries(Steered, job) if steered.action in ENDINGS)


def give_up_lost_weights(job: JobContext) -> None:
    """Withdraw a model whose file is lost, so that an overdue erasure request can end."""
    begun = [run for run in job.requests.unsettled_runs() if run.stage == "repairing"]
    job.store.save(
        advance_job(job.row, "model lost"),
        *(dataclasses.replace(run, model_before=None) for run in begun),
        *(advance_run(run, "dropped") for run in job.requests.restriction_runs()),
    )
