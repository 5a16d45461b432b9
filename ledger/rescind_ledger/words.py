"""How the commands, the console and the report name things."""

import math
from collections.abc import Iterable, Iterator

from rescind_crypto.mechanism import Bound
from rescind_ledger.certificate import Certificate, Check
from rescind_ledger.coordinator_entries import Estimate

METHODS = {
    "fused": "FUSED",
    "fedquit": "FedQUIT",
    "subtract": "subtraction",
    "distillation": "distillation",
    "sisa": "SISA",
    "retrain": "retraining",
    "newton": "a Newton step",
    "scrub": "SCRUB",
    "bad-teacher": "Bad Teaching",
    "none": "no repair",
}


def subject(erased_class: str | None, erased_silo: str | None, signers: Iterable[str]) -> str:
    if erased_class is not None:
        return f"the class {erased_class!r}"
    return f"the silo {erased_silo}" if erased_silo else f"a person at {', '.join(signers)}"


def subject_of(certificate: Certificate) -> str:
    return subject(certificate.erased_class, certificate.erased_silo, certificate.signed_requests)


def method_of(certificate: Certificate) -> str:
    repair = certificate.repair
    if repair is None:
        return "no repair, as the reserve was spent or kept back, or too few silos could take part"
    if repair.followed_by:
        return f"{METHODS[certificate.method]}, then {METHODS[repair.followed_by]}"
    return METHODS[certificate.method] + ", with no mending after it" * (
        certificate.method == "subtract"
    )


def figure(estimate: Estimate | None) -> str:
    if estimate is None:
        return "lost in the noise"
    return f"{estimate.value:.3f}" + (f" ± {estimate.margin:.3f}" if estimate.margin else "")


def checked(check: Check) -> Iterator[tuple[str, str, str]]:
    """Yield each thing that was measured, with its figures before and after."""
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
            yield name, figure(before), figure(after)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def best_guess(bound: Bound) -> str:
    """Say what ε means: how often any test of membership can be right, at even odds.

    That is (e^ε + δ) / (e^ε + 1), by Kairouz, Oh and Viswanath (2015). It is rounded up.
    """
    odds = math.exp(min(bound.epsilon, 50))
    right = math.ceil(1000 * (odds + bound.delta) / (odds + 1)) / 10
    return (
        "Someone who must guess at even odds whether a given person's data was used can be right "
        f"at most {right:g}% of the time, where a coin is right 50% of the time."
    )
