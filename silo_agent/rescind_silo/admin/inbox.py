"""What the coordinator has for a silo's administrator: jobs, amendments and proposals."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from rescind_core.errors import InputError
from rescind_core.kinds.methods import Method, Scope
from rescind_learning.job import reserve
from rescind_ledger import wording
from rescind_ledger.entries.amendment import Amendment
from rescind_ledger.entries.chain import Record
from rescind_ledger.entries.coordinator import AmendmentProposed, Proposed, Submitted
from rescind_proto import pb
from rescind_silo.client import rpc
from rescind_silo.erasure.requests import BeforeWriting, Filing
from rescind_silo.storage.state_dir import StateDir


@dataclass(frozen=True)
class Inbox:
    jobs: dict[str, str]
    """The names of the jobs that this silo has not answered, by digest."""
    proposals: dict[str, Proposed]
    """The open proposals, by a prefix of their digest, so that what is accepted is what was shown.
    """
    amendments: dict[str, Amendment]
    """The open amendments that await this silo, by their job's name."""


async def fetch(state_dir: StateDir, address: str | None = None) -> Inbox:
    async with rpc.calling(state_dir.connection(), address) as stub:
        await rpc.sync_ledger(state_dir, stub)
        records = await rpc.inbox(state_dir, stub)
    return await asyncio.to_thread(_unanswered, state_dir, records)  # It may wait for the ledger.


def _unanswered(state_dir: StateDir, records: Iterable[Record]) -> Inbox:
    with state_dir.journal.open() as ledger:
        approved, answered = set(ledger.approvals), {*ledger.approvals, *ledger.closed}
        closed = set(ledger.closed)
    entries = {record.head.digest[:32]: record.entry for record in records}
    submitted = {e.job_digest: e for e in entries.values() if isinstance(e, Submitted)}
    amendments = (e.amendment for e in entries.values() if isinstance(e, AmendmentProposed))
    return Inbox(
        jobs={
            digest: job.job
            for digest, job in submitted.items()
            if digest not in answered and state_dir.name in job.roster
        },
        amendments={
            submitted[one.job_digest].job: one
            for one in amendments
            if one.job_digest in submitted.keys() - closed
        },
        proposals={
            id: entry
            for id, entry in entries.items()
            if isinstance(entry, Proposed) and entry.job_digest in approved
        },
    )


async def document(state_dir: StateDir, digest: str, address: str | None = None) -> bytes:
    return (await offer(state_dir, digest, address)).document


async def offer(state_dir: StateDir, digest: str, address: str | None = None) -> pb.JobDocument:
    """Return a job's document, with the requests for classes that a new member must file too."""
    async with rpc.calling(state_dir.connection(), address) as stub:
        return await rpc.job_document(stub, digest)


def describe(state_dir: StateDir, proposal: Proposed) -> str:
    subject = wording.subject(proposal.erased_class, proposal.erased_silo, [state_dir.name])
    if proposal.erased_class is None and not proposal.erased_silo:
        subject = f"the person under the restriction {proposal.request}"
    action = "lift the restriction of" if proposal.action == "lift" else proposal.action
    method = f", by {wording.TITLES[proposal.method]}" if proposal.method else ""
    return f"{action} {subject} in the dataset {state_dir.job(proposal.job_digest).dataset}{method}"


def accept(
    state_dir: StateDir, proposal: Proposed, before_writing: BeforeWriting = lambda _: None
) -> bool:
    """File the request that a proposal asks for, with the checks of one that is typed."""
    job = state_dir.job(proposal.job_digest)
    filing = Filing(state_dir, job.dataset, before_writing, proposed=True)
    data, name = job.spec.data, proposal.erased_class
    match proposal.action:
        case "erase" if name in data.label.classes:
            return filing.erase_class(data, str(name), proposal.method)
        case "restrict" if name in data.label.classes:
            return filing.restrict_class(data, str(name))
        case "lift" if name in data.label.classes:
            return filing.lift_class(data, str(name))
        case "erase" if name is None and proposal.erased_silo:
            return filing.erase_silo(proposal.erased_silo, proposal.method)
        case "erase" if name is None:
            return filing.erase_restricted(proposal.request, proposal.method)
        case "lift" if name is None and not proposal.erased_silo:
            return filing.lift_restricted(proposal.request)
    raise InputError(
        "The proposal does not fit its job.",
        "Leave it unsigned, and ask the operator to run `rescind operator retract`.",
    )


def consequences(
    state_dir: StateDir,
    dataset: str,
    scope: Scope,
    *,
    restricts: bool,
    method: Method | None = None,
) -> list[str]:
    """Return sentences on what a request would do to each model, going by this silo's ledger."""
    with state_dir.journal.open() as ledger:
        return [
            sentence
            for digest, approval in ledger.approvals.items()
            if approval.dataset == dataset
            and state_dir.has_job(digest)
            and ledger.has_model(digest)
            for sentence in reserve.consequences(
                state_dir.job(digest),
                partial(ledger.times_left, approval),
                scope,
                restricts=restricts,
                method=method,
            )
        ]


def consequences_of(state_dir: StateDir, proposal: Proposed) -> list[str]:
    if proposal.action == "lift":
        return []
    dataset = state_dir.job(proposal.job_digest).dataset
    return consequences(
        state_dir,
        dataset,
        proposal.scope,
        restricts=proposal.action == "restrict",
        method=proposal.method,
    )
