"""What an export shows, for people and for programs. Every figure comes from a verified entry."""

import statistics
import textwrap
from collections.abc import Iterator
from typing import Any

from rescind import statistics_summary
from rescind.terminal import say, say_table
from rescind_crypto.mechanism import Purpose
from rescind_ledger.certificate import Certificate, Repair
from rescind_ledger.coordinator_entries import Estimate, Evaluated, Restricted, Restricting, Summed
from rescind_ledger.verifier import Verified

_TRUSTED = {"peers": "its peers' noise", "coordinator": "the coordinator"}
_METHODS = {
    "fused": "FUSED",
    "fedquit": "FedQUIT",
    "subtract": "subtraction",
    "distillation": "distillation",
    "sisa": "SISA",
    "retrain": "retraining",
    "newton": "a Newton step",
    "scrub": "SCRUB",
    "bad-teacher": "Bad Teaching",
}


def as_json(audit: Verified) -> dict[str, Any]:
    rounds, upload = _training(audit)
    evaluation = _evaluation(audit)
    return {
        "silos": spending_json(audit),
        "training": {"rounds": rounds, "upload_bytes_per_round": upload},
        "evaluation": evaluation and evaluation.model_dump(include={"accuracy", "auroc", "error"}),
        "statistics": statistics_summary.as_json(audit),
        "erasures": [
            {
                **certificate.model_dump(
                    include={
                        "scope",
                        "erased_class",
                        "erased_silo",
                        "method",
                        "guarantee",
                        "assumption",
                        "state",
                        "pending",
                        "check",
                    }
                ),
                "upload_bytes_per_round": (
                    certificate.repair.upload_bytes_per_round if certificate.repair else 0
                ),
                "certificate": file,
            }
            for file, certificate in audit.certificates.items()
        ],
        "restrictions": [one.model_dump(exclude={"request"}) for one in restrictions(audit)],
    }


def spending_json(audit: Verified) -> dict[str, Any]:
    return {
        silo: {"epsilon": s.epsilon, "delta": s.delta} | ({"trusts": s.trusts} if s.trusts else {})
        for silo, s in audit.spending.items()
    }


def show(audit: Verified) -> None:
    rounds, upload = _training(audit)
    statistics_summary.show(audit)
    say(f"Training: {rounds} rounds")
    rows = [("upload a round", f"{upload:,} bytes from each silo")] if rounds else []
    if evaluation := _evaluation(audit):
        if evaluation.error:
            rows.append(("holdout mean absolute error", _figure(evaluation.error)))
        else:
            rows.append(("holdout accuracy", _figure(evaluation.accuracy)))
        if evaluation.auroc:
            rows.append(("holdout AUROC", _figure(evaluation.auroc)))
    say_table(*rows)
    if (main := evaluation and (evaluation.accuracy or evaluation.error)) and main.margin:
        say("  A ± covers the privacy noise. Sampling error comes on top.")
    say("\nPrivacy spent so far")
    show_spending(audit)
    for certificate in audit.certificates.values():
        say(f"\nErasure of {subject(certificate)}: {certificate.state}")
        say_table(*_erasure_rows(certificate, upload))
        meaning = certificate.meaning if rounds else "There was no model to take it out of."
        words = f"{meaning} {certificate.assumption or ''}"
        say(textwrap.fill(words, 88, initial_indent="  ", subsequent_indent="  "))
    show_restrictions(audit)


def show_restrictions(audit: Verified) -> None:
    if in_force := restrictions(audit):
        say("\nRestricted, which is no erasure: the old model is kept, so that this can be lifted")
        say_table(
            *(
                (
                    f"the class {one.restricted_class!r}" if one.restricted_class else "a person",
                    "under an adapter" if one.repaired else "with no adapter",
                )
                for one in in_force
            )
        )


def restrictions(audit: Verified) -> tuple[Restricting, ...]:
    entries = [r.entry for r in audit.log if isinstance(r.entry, Restricted)]
    latest = {entry.job_digest: entry for entry in entries}
    withdrawn = {c.job_digest for c in audit.certificates.values() if c.model_after is None}
    return tuple(one for job, e in latest.items() if job not in withdrawn for one in e.restrictions)


def is_withdrawn(audit: Verified) -> bool:
    return any(certificate.model_after is None for certificate in audit.certificates.values())


def show_spending(audit: Verified) -> None:
    say_table(
        *(
            (
                silo,
                "unbounded" if s.epsilon is None else f"ε = {s.epsilon:.2f} at δ = {s.delta:g}",
                "".join(f"trusting {_TRUSTED[party]} " for party in s.trusts),
            )
            for silo, s in audit.spending.items()
        )
    )


def subject(certificate: Certificate) -> str:
    if certificate.scope == "class":
        return f"the class {certificate.erased_class!r}"
    if certificate.scope == "silo":
        return f"the silo {certificate.erased_silo}"
    return f"a person at {', '.join(certificate.signed_requests)}"


def _erasure_rows(certificate: Certificate, training_upload: int) -> list[tuple[str, str]]:
    rows: list[tuple[str, str]] = []
    check = certificate.check
    if repair := certificate.repair:
        rows += _repair_rows(certificate.method, repair, training_upload)
    else:
        rows.append(("method", "none: no repair ran"))
    for name, before, after in (
        ("retained accuracy", check.retained_before, check.retained_after),
        ("mean absolute error", check.error_before, check.error_after),
        (
            f"accuracy on {', '.join(check.forgotten_classes)}",
            check.forgotten_before,
            check.forgotten_after,
        ),
    ):
        if before or after:
            rows.append((name, f"{_figure(before)} before, {_figure(after)} after"))
    if certificate.scope == "class":
        rows.append(("check of the repair", check.verdict))
    if repair and certificate.erased_class in repair.closed_outputs:
        rows.append(("the class's output", "closed after the check, so it is never predicted"))
    if certificate.pending:
        rows.append(("yet to confirm", ", ".join(certificate.pending)))
    guarantee: str = certificate.guarantee
    if bound := certificate.bound:
        guarantee += f", at ε = {bound.epsilon:g} and δ = {bound.delta:g}"
    return [*rows, ("guarantee", guarantee)]


def _repair_rows(method: str, repair: Repair, training_upload: int) -> Iterator[tuple[str, str]]:
    sparse = 0 < repair.adapter_weights < repair.model_weights
    steps = [_METHODS[name] for name in (method, repair.followed_by) if name]
    yield "method", ", then ".join(steps) + sparse * f", on the layers {', '.join(repair.layers)}"
    if sparse:
        yield "adapter", f"{repair.adapter_weights:,} of {repair.model_weights:,} weights"
    if method == "sisa":
        yield "shards replayed", ", ".join(map(str, repair.replayed_shards)) or "none"
    if repair.rounds:
        upload = repair.upload_bytes_per_round
        yield "rounds", str(repair.rounds)
        yield "upload a round", f"{upload:,} bytes, beside {training_upload:,} for the model"


def _training(audit: Verified) -> tuple[int, int]:
    uploads = [
        entry.upload_bytes
        for record in audit.log
        if isinstance(entry := record.entry, Summed) and entry.purpose is Purpose.TRAINING
    ]
    return len(uploads), round(statistics.fmean(uploads or [0]))


def _evaluation(audit: Verified) -> Evaluated | None:
    return next((r.entry for r in audit.log if isinstance(r.entry, Evaluated)), None)


def _figure(estimate: Estimate | None) -> str:
    if estimate is None:
        return "lost in the noise"
    return f"{estimate.value:.3f}" + (f" ± {estimate.margin:.3f}" if estimate.margin else "")
