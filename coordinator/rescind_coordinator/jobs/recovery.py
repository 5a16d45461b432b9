"""What the silos' ledgers tell a coordinator that was put back from a backup."""

from rescind_coordinator.connections.pool import ConnectionPool
from rescind_coordinator.jobs.cancellation import order_closing
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.replicas.index import Statements
from rescind_coordinator.storage.store import Store
from rescind_coordinator.storage.tables import JobRow, SiloRow
from rescind_core.errors import RescindError
from rescind_ledger.entries.coordinator import Restored, Steered
from rescind_ledger.entries.silo import Sealed


def restored_at(store: Store) -> float | None:
    return max((record.time.timestamp() for record, _ in store.entries(Restored)), default=None)


def unheard(job: JobContext) -> list[str]:
    """Return who has not connected since the restore, and so may hold a request that was lost."""
    if (since := restored_at(job.store)) is None:
        return []
    heard = {silo for silo, link in job.pool.links.items() if not link.frozen}
    absent = job.roster.current().roster.keys() - heard
    silos = job.store.rows(SiloRow, revoked=False)
    return [silo.name for silo in silos if silo.name in absent and (silo.last_seen or 0) < since]


def objection(job: JobContext) -> RescindError | None:
    """One silo's word holds the model back, as it may be true."""
    if not (silos := _disowning(job, known_requests_only=False)):
        return None
    return RescindError(
        f"By the ledger of {', '.join(sorted(silos))}, this model was erased or "
        "cancelled after the backup that the coordinator was restored from.",
        "Wait for the other silos, or cancel the job. If that ledger lies, revoke its silo.",
    )


def is_disowned(job: JobContext) -> bool:
    """It takes most of them to have it destroyed."""
    return 2 * len(_disowning(job, known_requests_only=True)) > len(job.roster.current().roster)


def batch_already_sealed(job: JobContext) -> list[str]:
    """A run that left the model as it was is repeated exactly, or silos would refuse its seal."""
    owed, seals = set(job.requests.owed()), _seals(job)
    return next((list(s.requests) for _, s in seals if s.requests and set(s.requests) <= owed), [])


async def close_lost_jobs(
    silo: str, store: Store, statements: Statements, pool: ConnectionPool
) -> None:
    """Cancel what was submitted after the backup, so that the silo destroys it and frees its ε."""
    for job in statements.open_jobs(silo):
        if not store.rows(JobRow, digest=job):
            if not any(store.entries(Steered, job)):
                store.save(Steered(job_digest=job, action="cancel", by=None))
            await order_closing(job, [silo], store, pool)


def _seals(job: JobContext) -> list[tuple[str, Sealed]]:
    return job.statements.seals(job.digest) if restored_at(job.store) else []


def _disowning(job: JobContext, *, known_requests_only: bool) -> set[str]:
    if restored_at(job.store) is None:
        return set()
    runs = [run for run in job.requests.erasure_runs() if run.stage != "repairing"]
    silos = job.roster.closed("cancelled")
    for silo, seal in _seals(job):
        requests = set(seal.requests)
        if any(requests <= set(r.requests) and seal.model in (None, r.model_after) for r in runs):
            continue
        if requests <= job.requests.erasures().keys():
            silos |= set() if seal.model and seal.model == job.row.model else {silo}
        elif not known_requests_only:
            silos.add(silo)
    heard = {silo.name for silo in job.store.rows(SiloRow, revoked=False)}
    return silos & heard & job.roster.current().roster.keys()
