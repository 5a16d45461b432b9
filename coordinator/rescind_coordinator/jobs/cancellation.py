"""Ending a job without a model: by cancellation, or because its weights file is lost."""

import dataclasses
from collections.abc import Collection

from rescind_coordinator.connections.pool import ConnectionPool
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.jobs.lifecycle import advance_job, advance_run
from rescind_coordinator.storage.store import Store
from rescind_ledger.entries.coordinator import Steered
from rescind_proto import pb


async def cancel(job: JobContext) -> None:
    """Destroy all weights, and have each silo do so and free its budget, now or on its return."""
    if job.row.stage != "cancelled":
        dissolved = [
            advance_run(run, "dropped")
            for run in (*job.requests.erasure_runs(), *job.requests.restriction_runs())
            if run.stage != "sealed"
        ]
        job.store.save(advance_job(job.row, "cancelled"), *dissolved)
    await job.checkpoints.tidy()
    due = job.roster.approving() & job.pool.connections.keys()
    if due := due - job.roster.closed("cancelled"):
        await order_closing(job.digest, due, job.store, job.pool)


async def order_closing(
    job: str, silos: Collection[str], store: Store, pool: ConnectionPool
) -> None:
    """Send these silos the log entry that cancelled the job."""
    order = next(r for r, steered in store.entries(Steered, job) if steered.action == "cancel")
    async with pool.open_session(silos, job) as session:
        await session.ask(pb.Command(close=order.line), lambda *_: None)


def give_up_lost_weights(job: JobContext) -> None:
    """Withdraw a model whose file is lost, so that an overdue erasure request can end."""
    begun = [run for run in job.requests.erasure_runs() if run.stage == "repairing"]
    job.store.save(
        advance_job(job.row, "model lost"),
        *(dataclasses.replace(run, model_before=None) for run in begun),
        *(advance_run(run, "dropped") for run in job.requests.restriction_runs()),
    )
