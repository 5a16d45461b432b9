"""What a silo acts on: a job that it approved, and requests that the right parties signed."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from rescind_crypto.errors import ProtocolError
from rescind_crypto.identity import PublicIdentity
from rescind_learning.job import Job
from rescind_ledger import departures
from rescind_ledger.books import Books
from rescind_ledger.chain import Entry, read_record
from rescind_ledger.silo_entries import Approved, Departed, Request, Requested
from rescind_proto import pb
from rescind_silo.home import Home
from rescind_silo.refusal import RefusalError

Signed = list[tuple[str, Request]]
"""Requests, each after its signer."""


def approved_job(home: Home, books: Books, digest: str) -> tuple[Approved, Job]:
    if (approval := books.approvals.get(digest)) is None:
        raise RefusalError(pb.NOT_APPROVED)
    return approval, home.job(digest)


def signed(relayed: Sequence[pb.Relayed], job: Job) -> Signed:
    requests: Signed = []
    for statement in relayed:
        try:
            request = _verified(statement.line, job.roster[statement.silo])
        except (KeyError, ProtocolError):
            raise RefusalError(pb.NOT_REQUESTED) from None
        if not isinstance(request, Request) or request.dataset != job.dataset:
            raise RefusalError(pb.NOT_REQUESTED)
        requests.append((statement.silo, request))
    return requests


@functools.lru_cache(maxsize=4096)  # Each round of a run relays the same lines.
def _verified(line: str, key: str) -> Entry:
    return read_record(line, PublicIdentity(key)).entry


def leavers(requests: Signed) -> Iterator[tuple[str, Requested]]:
    """Yield the silos that ask for their own erasure."""
    for signer, request in requests:
        if isinstance(request, Requested) and request.erased_silo == signer:
            yield signer, request


def note_departures(proofs: Signed, job: Job, digest: str, home: Home, books: Books) -> set[str]:
    """Return who these requests put out of the job, and write down those that are news."""
    signers: defaultdict[str, set[str]] = defaultdict(set)
    for signer, request in proofs:
        signers[getattr(request, "erased_silo", None) or ""].add(signer)
    if (departed := departures.authorised(job.roster, signers)) != signers.keys():
        raise RefusalError(pb.NOT_REQUESTED)
    for silo in sorted(departed - books.departed[digest]):
        home.journal.append(Departed(job_digest=digest, silo=silo))
    return departed


def authorised(requests: Signed, books: Books, *, leaving: Collection[str]) -> list[Request]:
    """A person needs the signature of one of the roster, a class this silo's, a silo a departure.

    Where this silo has filed a request itself, its own entry is the one that counts.
    """
    accepted = []
    for _, request in requests:
        own = (books.requests if isinstance(request, Requested) else books.restrictions).get(
            request.request
        )
        silo = request.erased_silo if isinstance(request, Requested) else None
        if (request.erased_class and not own) or (silo and silo not in leaving):
            raise RefusalError(pb.NOT_REQUESTED)
        if not isinstance(request, Requested) and request.request in books.lifted:
            raise RefusalError(pb.NOT_REQUESTED)
        accepted.append(own if own and own.dataset == request.dataset else request)
    if not accepted:
        raise RefusalError(pb.NOT_REQUESTED)
    return accepted


def require_unused(requests: Sequence[Request], approval: Approved, books: Books) -> None:
    used = {request for seal, _ in books.seals[approval.job_digest] for request in seal.requests}
    if any(request.request in used for request in requests):
        raise RefusalError(pb.NOT_REQUESTED)
