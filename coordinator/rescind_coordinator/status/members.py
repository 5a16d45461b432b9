"""Building the status of the whole federation."""

import asyncio
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice

from rescind_coordinator.daemon import Coordinator
from rescind_coordinator.enrolment import open_invitations
from rescind_coordinator.replicas.budgets import Account
from rescind_coordinator.status.activity import activity
from rescind_coordinator.status.alerts import alerts
from rescind_coordinator.status.jobs import job_view
from rescind_coordinator.status.member_views import SiloView, UserView
from rescind_coordinator.status.views import Alert, Status
from rescind_coordinator.storage.store import Store
from rescind_coordinator.storage.tables import InvitationRow, SiloRow, UserRow
from rescind_crypto.identity import PublicIdentity
from rescind_ledger.entries.coordinator import Submitted
from rescind_ledger.wording import job_labels


async def status(coordinator: Coordinator) -> Status:
    state_dir = coordinator.state_dir
    silos = list(_silos(coordinator, await coordinator.budgets.accounts()))
    runners, labels = coordinator.runners, _labels(coordinator)
    submitted = [entry.job_digest for _, entry in state_dir.store.entries(Submitted)]
    jobs = [job_view(runners[job], labels[job]) for job in reversed(submitted) if job in runners]
    return Status(
        address=coordinator.address,
        fingerprint=state_dir.identity.public.fingerprint,
        log_lines=len(state_dir.store.log),
        concerns=alerts(silos, jobs, state_dir.authority.expires),
        silos=silos,
        jobs=jobs,
        activity=list(islice(activity(state_dir.store, labels), 50)),
        users=users(state_dir.store),
    )


async def concerns(coordinator: Coordinator) -> list[Alert]:
    """Return only the status's alerts. Other work goes on between one job and the next."""
    silos, jobs = list(_silos(coordinator, await coordinator.budgets.accounts())), []
    for digest, label in _labels(coordinator).items():
        await asyncio.sleep(0)
        jobs.append(job_view(coordinator.runners[digest], label))
    return alerts(silos, jobs, coordinator.state_dir.authority.expires)


def users(store: Store) -> list[UserView]:
    return [
        UserView(name=user.name, role=user.role, single_sign_on=user.password is None)
        for user in store.rows(UserRow)
    ]


def _labels(coordinator: Coordinator) -> dict[str, str]:
    return job_labels({digest: one.job.row.name for digest, one in coordinator.runners.items()})


def _silos(coordinator: Coordinator, accounts: Mapping[str, Account]) -> Iterator[SiloView]:
    store = coordinator.state_dir.store
    enrolled, jobs = store.rows(SiloRow), [runner.job for runner in coordinator.runners.values()]
    invited = {silo: _time(one.expires) for silo, one in open_invitations(store).items()}
    for silo in enrolled:
        connected, account = silo.name in coordinator.pool.connections, accounts.get(silo.name)
        yield SiloView(
            name=silo.name,
            state="revoked" if silo.revoked else "connected" if connected else "offline",
            fingerprint=PublicIdentity(silo.key).fingerprint,
            last_seen=None if connected else _time(silo.last_seen),
            valid_until=None if silo.revoked else _time(silo.certified_until),
            invited_until=invited.get(silo.name),
            frozen=connected and coordinator.pool.connections[silo.name].frozen,
            contested=coordinator.pool.is_contested(silo.name),
            version_problem=None if silo.revoked else coordinator.other_versions.get(silo.name),
            budgets=account.budgets if account else [],
            ledger_lines=len(account.ledger.heads) if account else 0,
            ledger_problem=account.problem if account else None,
            left=sorted(
                {job.approved.dataset for job in jobs if silo.name in job.roster.departures()}
            ),
        )
    for invitation in store.rows(InvitationRow, used_by=None):
        if all(silo.name != invitation.silo for silo in enrolled):
            yield SiloView(
                name=invitation.silo,
                state="invited",
                valid_until=_time(invitation.expires),
                invited_until=invited.get(invitation.silo),
            )


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
