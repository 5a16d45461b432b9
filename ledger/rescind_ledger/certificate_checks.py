"""Holding a certificate against the entries that it rests on."""

from collections.abc import Iterator, Mapping

from rescind_crypto.mechanism import Purpose
from rescind_ledger import departures
from rescind_ledger.certificate import MEANINGS, Certificate, assumption_of, guarantee_for
from rescind_ledger.coordinator_entries import ModelMade, Summed
from rescind_ledger.exported_chain import ExportedChain
from rescind_ledger.head import Head
from rescind_ledger.silo_entries import Approved, Requested, Sealed, Spend

Ledgers = Mapping[str, ExportedChain]
"""Those that the export has. An erased silo's may be missing."""


def check_certificate(
    log: ExportedChain, at: Head, certificate: Certificate, roster: set[str], ledgers: Ledgers
) -> None:
    erased = {
        other.erased_silo: other.signed_requests.keys()
        for _, other in log.entries(Certificate)
        if other.job_digest == certificate.job_digest and other.erased_silo
    }
    out = departures.authorised(roster, erased)
    log.require(
        {*certificate.departed, certificate.erased_silo} - {None} <= out,
        at,
        "the certificate counts a silo as erased without the signatures for that",
    )
    members = roster - set(certificate.departed)
    ledgers = {silo: ledger for silo, ledger in ledgers.items() if silo in roster}
    for problems in (
        _requests(certificate, roster, members, ledgers),
        _repair(certificate, log, at, ledgers),
        _shards(certificate, log, ledgers),
        _claims(certificate, ledgers),
        _confirmations(certificate, members, ledgers),
    ):
        problem = next(problems, None)
        log.require(problem is None, at, f"the certificate {problem}")


def _requests(
    certificate: Certificate, roster: set[str], members: set[str], ledgers: Ledgers
) -> Iterator[str]:
    signers = certificate.signed_requests.keys()
    if not signers or not signers <= roster:
        yield "has no request from the roster"
    if certificate.scope == "class" and not members <= signers:
        yield "lacks a silo's signed request"
    for silo in signers & ledgers.keys():
        request = ledgers[silo].witnessed(certificate.signed_requests[silo], Requested)
        approval = _approval(certificate, ledgers[silo])
        name = request.class_name
        if (request.request, request.scope, name, request.erased_silo, request.dataset) != (
            certificate.request,
            certificate.scope,
            certificate.erased_class,
            certificate.erased_silo,
            approval and approval.dataset,
        ):
            yield "is not for what was requested"


def _repair(
    certificate: Certificate, log: ExportedChain, at: Head, ledgers: Ledgers
) -> Iterator[str]:
    """A repair is a step in the lineage, with a sum, and so with charges, for each round."""
    repair, before, after = certificate.repair, certificate.model_before, certificate.model_after
    if (certificate.method == "none") != (repair is None):
        yield "names a method that did not run"
    if repair is None:
        if after not in (before, None):
            yield "names a new model that no repair made"
        return
    sums: list[Summed] = []
    for entry in (record.entry for record in log.records[: at.seq]):
        if isinstance(entry, Summed) and entry.job_digest == certificate.job_digest:
            sums.append(entry)
        elif isinstance(entry, ModelMade) and entry.job_digest == certificate.job_digest:
            made = (entry.parent, entry.model, entry.method or "fused")
            if certificate.request in entry.requests and made == (
                before,
                after,
                certificate.method,
            ):
                # In release 0.1.0, a round of repair did not name its run.
                own = [
                    s
                    for s in sums
                    if (s.run == entry.run if s.run else s.purpose is Purpose.REPAIR)
                ]
                yield from _method(certificate, own, ledgers)
                return
            sums = []
    yield "claims a repair that the log does not show"


def _method(certificate: Certificate, sums: list[Summed], ledgers: Ledgers) -> Iterator[str]:
    method, repair = certificate.method, certificate.repair
    rounds = [s for s in sums if s.purpose in (Purpose.REPAIR, Purpose.RETRAINING)]
    if method == "subtract":
        ran = any(s.purpose is Purpose.SUBTRACTION for s in sums)
    else:  # A shard can be dropped without a round, and a person in the holdout needs none.
        ran = bool(rounds or method == "sisa" or (repair and repair.dropped_shards))
    # An earlier run may have left a silo out already, as it had gone by then.
    changed = method in ("sisa", "subtract") or certificate.model_before != certificate.model_after
    if not (ran and changed and repair and repair.rounds <= len(rounds)):
        yield "claims a repair that the log does not show"
    if method in ("retrain", "subtract") and any(
        certificate.erased_silo in s.charges for s in sums
    ):
        yield "rests on a sum with the erased silo in it"
    if method in ("retrain", "sisa") and rounds:
        for silo in rounds[0].charges.keys() & ledgers.keys():
            opening = ledgers[silo].witnessed(rounds[0].charges[silo], Spend).opening
            if opening is None or (method == "retrain" and opening.slice):
                yield f"claims a fresh start that {silo} did not check"


def _shards(certificate: Certificate, log: ExportedChain, ledgers: Ledgers) -> Iterator[str]:
    """SISA needs a sharded job, and may leave the model alone only if it never saw the slice."""
    if certificate.method != "sisa":
        return
    job = certificate.job_digest
    places = {
        request.request: request.places.get(job)
        for ledger in ledgers.values()
        for _, request in ledger.entries(Requested)
    }
    reached: dict[int, int] = {}  # By shard: its latest slice.
    replayed: set[tuple[str | None, int]] = set()
    for entry in (record.entry for record in log.records):
        if isinstance(entry, Summed) and entry.job_digest == job:
            charges = (
                ledgers[s].witnessed(h, object) for s, h in entry.charges.items() if s in ledgers
            )
            if opening := getattr(next(charges, None), "opening", None):
                reached[opening.shard] = opening.slice
                replayed.add((entry.run, opening.shard))
        elif isinstance(entry, ModelMade) and entry.job_digest == job and entry.requests:
            if certificate.request in entry.requests:
                break
            starts = filter(None, map(places.get, entry.requests))
            for shard, slice in [(s, 0) for s in reached] if entry.method == "retrain" else starts:
                if (entry.run, shard) not in replayed and shard in reached:
                    reached[shard] = min(reached[shard], slice - 1)
    if certificate.scope != "person" or not any(run is None for run, _ in replayed):
        yield "names SISA, but is not for a person in a sharded job"
    place, same = (
        places.get(certificate.request),
        certificate.model_before == certificate.model_after,
    )
    if place and same and reached.get(place[0], -1) >= place[1]:
        yield "keeps a shard that was trained on the person's slice"


def _claims(certificate: Certificate, ledgers: Ledgers) -> Iterator[str]:
    withdrawn = certificate.model_after is None
    approvals = [_approval(certificate, ledger) for ledger in ledgers.values()]
    if not all(approvals):
        yield "is for a job that a silo did not approve"
    for approved in {a.bound for a in approvals if a} or {certificate.bound}:
        holds = guarantee_for(
            certificate.scope, certificate.method, private=approved is not None, withdrawn=withdrawn
        )
        claimed = (certificate.guarantee, certificate.bound, certificate.meaning)
        if claimed != (holds, approved if holds == "certified" else None, MEANINGS[holds]):
            yield "claims more than holds"
    if any(assumption_of(a.allowances, a.start) != certificate.assumption for a in approvals if a):
        yield "does not state what its job assumes"
    if certificate.guarantee == "withdrawn" and not withdrawn:
        yield "keeps a withdrawn model"
    if certificate.check != certificate.check.judged():
        yield "has a verdict that its figures do not give"


def _confirmations(certificate: Certificate, members: set[str], ledgers: Ledgers) -> Iterator[str]:
    if {*certificate.confirmations, *certificate.pending} != members:
        yield "leaves out a silo"
    for silo in certificate.confirmations.keys() & ledgers.keys():
        seal = ledgers[silo].witnessed(certificate.confirmations[silo], Sealed)
        # A silo that has left keeps no model at all.
        kept = {None} if silo == certificate.erased_silo else {None, certificate.model_after}
        same = seal.job_digest == certificate.job_digest and seal.model in kept
        if not same or certificate.request not in seal.requests:
            yield f"is not what {silo} confirmed"


def _approval(certificate: Certificate, ledger: ExportedChain) -> Approved | None:
    approvals = (entry for _, entry in ledger.entries(Approved))
    return next((entry for entry in approvals if entry.job_digest == certificate.job_digest), None)
