"""The ways in which a job loses its model, other than an erasure that finds no repair."""

import dataclasses
from collections.abc import Collection

from rescind_coordinator.connections.pool import ConnectionPool
from rescind_coordinator.jobs.context import ActiveJob
from rescind_coordinator.storage.store import Store
from rescind_coordinator.storage.tables import JobRow, JobStage
from rescind_ledger.entries.coordinator import Steered
from rescind_proto import pb


async def cancel(job: ActiveJob) -> None:
    """Destroy all weights, and have each silo do so and free its budget, now or on its return."""
    if job.row.stage != "cancelled":
        dissolved = [
            dataclasses.replace(run, stage="dissolved")
            for run in (*job.erasures(), *job.restriction_runs())
            if run.stage != "sealed"
        ]
        job.store.save(_without_a_model(job, "cancelled"), *dissolved)
    await job.checkpoints.tidy()
    due = job.statements.approvals(job.approved, job.digest).keys() & job.pool.links.keys()
    if due := due - job.statements.closed(job.approved, job.digest, "cancelled"):
        await order_closing(job.digest, due, job.store, job.pool)


async def order_closing(
    job: str, silos: Collection[str], store: Store, pool: ConnectionPool
) -> None:
    order = next(r for r, steered in store.entries(Steered, job) if steered.action == "cancel")
    async with pool.converse(silos, job) as session:
        await session.ask(pb.Command(close=order.line), lambda *_: None)


def give_up_lost_weights(job: ActiveJob) -> None:
    """An overdue request waits no longer for a damaged file. It ends as `withdrawn`."""
    begun = [run for run in job.erasures() if run.stage == "repairing"]
    job.store.save(
        _without_a_model(job, "withdrawn"),
        *(dataclasses.replace(run, model_before=None) for run in begun),
        *(dataclasses.replace(run, stage="dissolved") for run in job.restriction_runs()),
    )


def _without_a_model(job: ActiveJob, stage: JobStage) -> JobRow:
    row = job.row
    row.stage, row.shards = stage, []
    row.model = row.own_total = row.strategy_state = None
    return row
