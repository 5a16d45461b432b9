"""Putting together the status of the whole federation."""

import asyncio
from collections.abc import Mapping
from functools import partial
from itertools import islice

from rescind_coordinator.daemon import Coordinator
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.planning import readiness
from rescind_coordinator.replicas.budgets import Account
from rescind_coordinator.status import members
from rescind_coordinator.status.activity import activity
from rescind_coordinator.status.alerts import alerts
from rescind_coordinator.status.jobs import job_view
from rescind_coordinator.status.views import Status
from rescind_ledger.entries.coordinator import Submitted
from rescind_ledger.wording import job_labels


async def status(coordinator: Coordinator) -> Status:
    state_dir, runners = coordinator.state_dir, coordinator.runners
    accounts, obstacles = await coordinator.budgets.accounts(), await _obstacles(coordinator)
    silos = list(members.silos(coordinator, accounts))
    labels = job_labels({digest: runner.job.row.name for digest, runner in runners.items()})
    submitted = [entry.job_digest for _, entry in state_dir.store.entries(Submitted)]
    jobs = []
    for job in [job for job in reversed(submitted) if job in runners]:
        await asyncio.sleep(0)  # Silos' calls go on between one job and the next.
        jobs.append(
            job_view(runners[job], labels[job], _spent(job, accounts), obstacles.get(job, ()))
        )
    return Status(
        address=coordinator.address,
        fingerprint=state_dir.identity.public.fingerprint,
        log_lines=len(state_dir.store.log),
        concerns=alerts(silos, jobs, state_dir.authority.expires),
        silos=silos,
        jobs=jobs,
        activity=list(islice(activity(state_dir.store, labels), 50)),
        users=members.users(state_dir.store),
    )


async def _obstacles(coordinator: Coordinator) -> dict[str, list[str]]:
    """Return, for each job that awaits approval, why silos cannot give it."""
    return {
        job.digest: await coordinator.budgets.read(
            partial(
                readiness.obstacles, job.approved.spec, job.approved.dataset, job.approved.roster
            )
        )
        for job in [runner.job for runner in coordinator.runners.values()]
        if _awaits_approval(job)
    }


def _awaits_approval(job: JobContext) -> bool:
    is_over = job.control.ending or job.roster.closed("refused")
    return not is_over and len(job.roster.approving()) < len(job.approved.roster)


def _spent(job: str, accounts: Mapping[str, Account]) -> dict[str, float]:
    return {silo: account.spent[job] for silo, account in accounts.items() if job in account.spent}
