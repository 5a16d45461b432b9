"""Approving an amendment: as a member of its job, or as a silo that joins by it."""

from collections import defaultdict
from contextlib import suppress

from rescind_core.errors import InputError, RescindError
from rescind_learning.job.job import Job
from rescind_ledger.entries.amendment import Amendment
from rescind_ledger.entries.silo import AmendmentApproved, Pinned, Request
from rescind_proto import pb
from rescind_silo.admin.actions import Administrator, parse_job
from rescind_silo.refusal import RefusalError
from rescind_silo.rules import signed_requests
from rescind_silo.rules.policy import policy_error, unpinned


def approve(
    silo: Administrator,
    amendment: Amendment,
    offer: pb.JobDocument,
    *,
    digest: str,
    newer_persons: bool = False,
) -> bool:
    """Approve an amendment whose digest the other silos have confirmed. Return whether that is new.

    A silo that joins approves the job too. It first takes the classes out of use that the job has
    erased or restricted, or a refresh would learn them again from its rows.
    """
    if amendment.digest != digest:
        raise InputError(
            "The amendment does not have the digest that you approved.",
            "Run `rescind silo review`, and compare the digest that it shows with the other silos.",
        )
    state_dir = silo.state_dir
    with state_dir.journal.open() as ledger:
        if digest in ledger.approved_amendments and not offer.class_requests:
            return False
    job = amended_job(silo, amendment, offer.document)
    if state_dir.name in amendment.joining:
        requests = class_requests(job, amendment, offer)
        silo.approve(
            offer.document,
            digest=amendment.job_digest,
            pin=True,
            newer_persons=newer_persons,
            amendment=amendment,
        )
        for request in requests:
            silo.requests(job.dataset).follow_class_request(request)
    with state_dir.journal.open() as ledger:
        members = job.without(amendment.departed)
        peers = unpinned(members, state_dir, ledger)
        if error := policy_error(members, state_dir, ledger, peers):
            raise error
        for peer, fingerprint in peers.items():
            state_dir.journal.append(Pinned(peer=peer, fingerprint=fingerprint))
        if new := digest not in ledger.approved_amendments:
            state_dir.journal.append(AmendmentApproved(amendment=amendment))
    return new


def amended_job(silo: Administrator, amendment: Amendment, document: bytes) -> Job:
    """Return the job as the amendment would make it. Raise if this silo must not agree to that."""
    name, digest = silo.state_dir.name, amendment.job_digest
    job = parse_job(document, digest)
    with silo.state_dir.journal.open() as ledger:
        approved, departed = ledger.approvals.get(digest), set(ledger.departed[digest])
        current = job.amended(ledger.amendments.get(digest))
        erased = [peer for peer in amendment.joining if ledger.has_erased(job.dataset, peer)]
    try:
        current.require_fit(amendment)
        if name not in amendment.members or (name in amendment.joining) == (name in current.roster):
            raise ValueError(f"it does not have {name} as the member that it is")
        if name not in amendment.joining and not approved:
            raise ValueError(f"{name} has not approved the job")
        if name not in amendment.joining and set(amendment.departed) != departed:
            raise ValueError("it lists other departed silos than this silo has seen erased")
        if name not in amendment.joining and amendment.roster.keys() - current.roster.keys() != set(
            amendment.joining
        ):
            raise ValueError("it adds other silos than those that it names as joining")
        if erased:
            raise ValueError(f"{name} has asked for {erased[0]} to be erased")
    except ValueError as error:
        raise InputError(
            f"The amendment is not valid: {error}.",
            "See that this silo's agent is running, and try again. Otherwise ask the operator to "
            "propose it anew, with `rescind operator amend`.",
        ) from None
    return job.amended(amendment)


def class_requests(job: Job, amendment: Amendment, offer: pb.JobDocument) -> list[Request]:
    """Return the job's erasures and restrictions of classes. Every member must have signed each."""
    signers, requests = defaultdict[str, set[str]](set), {}
    with suppress(RefusalError):
        for silo, request in signed_requests.signed(offer.class_requests, job):
            signers[request.request].add(silo)
            requests[request.request] = request
        members = set(amendment.members) - set(amendment.joining)
        if all(one.erased_class and members <= signers[id] for id, one in requests.items()):
            return list(requests.values())
    raise RescindError(
        "The coordinator lists a request for a class that not all of the job's silos have signed.",
        "Do not join. Tell the operator and the other silos.",
    )
