"""The phrases for erasures, methods and figures that commands, console and report share."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from rescind_core.kinds.methods import METHODS
from rescind_crypto.mechanism import Bound
from rescind_ledger.entries.certificate import FORGOTTEN, Certificate, Check
from rescind_ledger.entries.coordinator import Estimate
from rescind_ledger.entries.silo import Unit

TITLES: Mapping[str, str] = {
    **{str(method): facts.title for method, facts in METHODS.items()},
    "distillation": "distillation",
    "none": "no repair",
}
"""The display name of each method that a certificate can name, and of each recovery step."""


def subject(
    erased_class: str | None,
    erased_silo: str | None,
    signers: Iterable[str],
    unit: Unit | None = None,
) -> str:
    if erased_class is not None:
        return f"the class {erased_class!r}"
    if erased_silo:
        return f"the silo {erased_silo}"
    return f"a {unit or 'person'} at {', '.join(signers)}"


def subject_of(certificate: Certificate, count: int = 1) -> str:
    """Return what a certificate erased. `count` is the size of its group from `alike`."""
    signers, unit = certificate.signed_requests, certificate.unit
    if count > 1:
        return f"{counted(count, unit or 'person')} at {', '.join(signers)}"
    return subject(certificate.erased_class, certificate.erased_silo, signers, unit)


def alike(certificates: Iterable[Certificate]) -> list[list[Certificate]]:
    """Group the certificates of persons filed at one silo on one day, and served by one run."""
    groups: defaultdict[object, list[Certificate]] = defaultdict(list)
    for one in certificates:
        run = (one.job_digest, one.method, one.model_before, one.model_after, one.sealed_at)
        filed = (*one.signed_requests, one.requested_at.date(), one.is_late)
        groups[run, filed if one.scope == "person" else one.request].append(one)
    return list(groups.values())


def verdict(check: Check) -> str:
    """Return a class's verdict, with what it does and does not show."""
    most = f"{FORGOTTEN:.0%}"
    return {
        "passed": (
            f"passed. After unlearning, the model predicts the class for at most {most} of its "
            "held-out rows. That does not show that it is gone: whoever holds the weights may "
            "still find it."
        ),
        "failed": (
            f"failed. After unlearning, the model still predicted the class for over {most} of its "
            "held-out rows, until its output was closed."
        ),
        "inconclusive": (
            "inconclusive. It could not tell whether the model still predicts the class."
        ),
    }[check.verdict]


def trained_start(job: str) -> str:
    return (
        f"This job began from the model of {job!r}, which may have learnt from the data. "
        "Training again from there does not take that out."
    )


def method_of(certificate: Certificate) -> str:
    repair = certificate.repair
    if certificate.retired:
        return "the job's retirement, which destroyed the model"
    if certificate.refresh:
        return f"refresh {certificate.refresh}, which trained the model again from the start"
    if repair is None:
        return (
            "no repair (unlearning step): its budget was spent, too few silos could take part, or "
            "it left the weights as they were"
        )
    if repair.followed_by:
        return f"{TITLES[certificate.method]}, then {TITLES[repair.followed_by]}"
    return TITLES[certificate.method] + ", with no recovery after it" * (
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


def best_guess(bound: Bound, unit: Unit = "person") -> str:
    """Return a sentence on what ε means: how often a membership test can be right, at even odds.

    That is (e^ε + δ) / (e^ε + 1), by Kairouz, Oh and Viswanath (2015). It is rounded up.
    """
    odds = math.exp(min(bound.epsilon, 50))
    right = math.ceil(1000 * (odds + bound.delta) / (odds + 1)) / 10
    return (
        f"Someone who must guess at even odds whether a given {unit}'s data was used can be right "
        f"at most {right:g}% of the time, where a coin is right 50% of the time."
    )
