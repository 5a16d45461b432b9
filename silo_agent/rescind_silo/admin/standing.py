"""Setting a standing approval, and approving a job by it or saying why that cannot be."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from pathlib import Path

from rescind_core.errors import InputError, RescindError
from rescind_core.private_files import write_private
from rescind_core.schema import Document, Hex32
from rescind_ledger.accounting.state import LedgerState
from rescind_ledger.entries.standing import StandingApproval
from rescind_silo.admin import inbox
from rescind_silo.admin.actions import Administrator, approval_of, parse_job
from rescind_silo.rules.standing_terms import reviewed_job
from rescind_silo.storage.state_dir import StateDir

_FAILED = (
    "The standing approval covers it, but its model or its δ failed the checks at this silo. "
    "`rescind silo approve` says why."
)


class _Failures(Document):
    devices: dict[Hex32, str] = {}
    """By covered job: the device on which it failed. It is tried again only on another."""


def terms_like(state_dir: StateDir, digest: str, epsilon: float) -> StandingApproval:
    """Return the terms for the variants of an approved job. Raise if it can be no pattern."""
    with state_dir.journal.open() as ledger:
        return _terms_like(state_dir, ledger, digest, epsilon)


def grant(state_dir: StateDir, terms: StandingApproval) -> None:
    with state_dir.journal.open() as ledger:
        if _terms_like(state_dir, ledger, terms.like, terms.epsilon) != terms:
            raise InputError("The job's members have just changed.", "Run the command again.")
        if ledger.standing.get(terms.dataset) != terms:
            state_dir.journal.append(terms)
        doubted = set(state_dir.settings().standing_in_doubt) - {terms.dataset}
        state_dir.change_settings(standing_in_doubt=tuple(sorted(doubted)))


def is_any_in_force(state_dir: StateDir) -> bool:
    with state_dir.journal.open() as ledger:
        return bool(ledger.standing)


async def documents(
    state_dir: StateDir, jobs: Iterable[str], address: str | None = None
) -> AsyncIterator[tuple[str, bytes]]:
    """Yield each job's digest and document. One that cannot be fetched holds up no other."""
    for digest in jobs:
        try:
            document = await inbox.document(state_dir, digest, address)
        except RescindError:
            continue
        yield digest, document


async def obstacles(
    state_dir: StateDir, jobs: Iterable[str], address: str | None = None
) -> dict[str, str | None] | None:
    """Return the `obstacle` of each job that can be fetched, or None with no standing approval."""
    if not await asyncio.to_thread(is_any_in_force, state_dir):
        return None
    silo = Administrator(state_dir)
    return {
        digest: await asyncio.to_thread(obstacle, silo, digest, document)
        async for digest, document in documents(state_dir, jobs, address)
    }


def obstacle(silo: Administrator, digest: str, document: bytes) -> str | None:
    """Return why a job must wait for the administrator, or None if the agent will approve it."""
    try:
        job = parse_job(document, digest)
        with silo.state_dir.journal.open() as ledger:
            if digest in ledger.approvals:
                return None
            approval = approval_of(job, digest, ledger, standing=True)
            silo.require_acceptable(job, approval, ledger, {})
        has_failed = _failures(silo.state_dir).get(digest) == silo.state_dir.settings().device
        return _FAILED if has_failed else None
    except RescindError as error:
        return error.cause


def approve_if_covered(silo: Administrator, digest: str, document: bytes) -> bool:
    """Try a covered job's model, approve the job, and return whether that is new."""
    if obstacle(silo, digest, document):
        return False
    state_dir = silo.state_dir
    try:
        silo.require_to_run(parse_job(document, digest))
        return silo.approve_unreviewed(document, digest=digest)
    except Exception:
        if not obstacle(silo, digest, document):  # Otherwise the terms have changed in between.
            failed = _failures(state_dir) | {digest: state_dir.settings().device}
            write_private(_path(state_dir), _Failures(devices=failed).model_dump_json().encode())
        raise


def _terms_like(
    state_dir: StateDir, ledger: LedgerState, digest: str, epsilon: float
) -> StandingApproval:
    approval, job = ledger.approvals[digest], reviewed_job(digest, state_dir, ledger)
    state_dir.registration(approval.dataset)
    if not 0 < epsilon <= 1000:
        raise InputError(
            f"A standing approval cannot have ε = {epsilon:g}.",
            "Give --epsilon the most that its jobs may state together: above 0, and up to 1000.",
        )
    if approval.standing:
        raise InputError(
            f"Nobody here has reviewed {approval.job!r}: a standing approval approved it.",
            "Give --like a job that you approved yourself.",
        )
    if state_dir.name not in job.roster or ledger.has_erased(approval.dataset, state_dir.name):
        raise InputError(
            f"{state_dir.name} is no member of {approval.job!r}.",
            "Give --like another job, or wait until this silo has joined it.",
        )
    if approval.bound is None:
        raise InputError(
            f"{approval.job!r} has no differential privacy, so no budget could limit its like.",
            "Give --like a job with privacy.epsilon.",
        )
    if digest not in state_dir.settings().decimal_marks:
        raise InputError(
            f"{approval.job!r} has not read its data since the upgrade.",
            "Run `rescind silo status` once, and then this again.",
        )
    return StandingApproval(
        dataset=approval.dataset,
        like=digest,
        roster=job.roster,
        threshold=job.threshold,
        epsilon=epsilon,
        delta=approval.bound.delta,
    )


def _failures(state_dir: StateDir) -> dict[str, str]:
    with suppress(FileNotFoundError, ValueError):
        return _Failures.model_validate_json(_path(state_dir).read_bytes()).devices
    return {}


def _path(state_dir: StateDir) -> Path:
    return state_dir.folder / "failed-checks.json"
