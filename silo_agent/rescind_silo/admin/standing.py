"""Setting a standing approval, and approving a job by it or saying why that cannot be."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rescind_core.errors import InputError, RescindError
from rescind_core.private_files import write_private
from rescind_core.schema import Document, Hex32
from rescind_crypto.hashing import content_digest
from rescind_ledger.accounting.state import LedgerState
from rescind_ledger.entries.standing import StandingApproval
from rescind_silo.admin import inbox
from rescind_silo.admin.actions import Administrator, approval_of, parse_job
from rescind_silo.rules.standing_terms import reviewed_job
from rescind_silo.storage.state_dir import StateDir

_FAILED = (
    "The standing approval covers it, but it failed the checks on this silo's data or device. "
    "`rescind silo approve` says why."
)


class _Failures(Document):
    """The covered jobs that failed the checks. It has no error's text, which may quote a cell."""

    circumstances: dict[Hex32, Hex32] = {}
    """By job: a digest of what the checks depended on. They are repeated when that changes."""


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


def is_any_in_force(state_dir: StateDir) -> bool:
    with state_dir.journal.open() as ledger:
        return bool(ledger.standing)


async def obstacles(
    state_dir: StateDir, jobs: Iterable[str], address: str | None = None
) -> dict[str, str | None]:
    """Return each waiting job's `obstacle`, by digest. Without a standing approval it is empty."""
    found: dict[str, str | None] = {}
    for digest in jobs if await asyncio.to_thread(is_any_in_force, state_dir) else ():
        try:
            document = await inbox.document(state_dir, digest, address)
        except RescindError as error:
            found[digest] = error.cause
        else:
            silo = Administrator(state_dir)
            found[digest] = await asyncio.to_thread(obstacle, silo, digest, document)
    return found


def obstacle(silo: Administrator, digest: str, document: bytes) -> str | None:
    """Return why a job must wait for the administrator, or None if the agent will approve it."""
    try:
        job = parse_job(document, digest)
        with silo.state_dir.journal.open() as ledger:
            if digest in ledger.approvals:
                return None
            approval = approval_of(job, digest, ledger).model_copy(update={"standing": True})
            silo.require_acceptable(job, approval, ledger, {})
        failed = _failures(silo.state_dir).get(digest)
        return _FAILED if failed and failed == _circumstances(silo, job.dataset) else None
    except RescindError as error:
        return error.cause


def approve_if_covered(silo: Administrator, digest: str, document: bytes) -> bool:
    """Approve a job with all the checks of a manual approval, and return whether that is new."""
    if obstacle(silo, digest, document):
        return False
    dataset = parse_job(document, digest).dataset
    source = silo.extracts(dataset).version().source
    try:
        return silo.approve(document, digest=digest, standing=True)
    except Exception:
        # If the file or the terms have changed in between, it is simply tried again.
        is_same_file = source == silo.extracts(dataset).version().source
        if is_same_file and not obstacle(silo, digest, document):
            failed = _failures(silo.state_dir) | {digest: _circumstances(silo, dataset)}
            text = _Failures(circumstances=failed).model_dump_json()
            write_private(_path(silo.state_dir), text.encode())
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
    return StandingApproval(
        dataset=approval.dataset,
        like=digest,
        roster=job.roster,
        threshold=job.threshold,
        epsilon=epsilon,
        delta=approval.bound.delta,
    )


def _circumstances(silo: Administrator, dataset: str) -> str:
    parts = silo.extracts(dataset).version(), silo.state_dir.settings().device
    return content_digest(repr(parts).encode())


def _failures(state_dir: StateDir) -> dict[str, str]:
    with suppress(FileNotFoundError, ValueError):
        return _Failures.model_validate_json(_path(state_dir).read_bytes()).circumstances
    return {}


def _path(state_dir: StateDir) -> Path:
    return state_dir.folder / "failed-checks.json"
