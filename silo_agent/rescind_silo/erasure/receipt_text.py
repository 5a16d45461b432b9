"""The text of the receipt for an erased person: what was done for one request, in plain words."""

import functools
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping

from rescind_core.kinds.methods import METHODS
from rescind_core.kinds.tasks import Purpose
from rescind_ledger import certificate_text, wording
from rescind_ledger.accounting.state import LedgerState
from rescind_ledger.entries.certificate import Certificate, Guarantee, assumption_of, guarantee_for
from rescind_ledger.entries.silo import Approved, Requested, Unit

_READ_AGAIN = "For that, the data was read again."
_DONE_FOR_A_CLASS = (
    "Small corrections were added to some of the model's weights. They were trained to keep the "
    f"other classes and to rule this one out. {_READ_AGAIN}"
)
_UNSEEN = (
    "The coordinator says that it set back the part of the model that had learned from the data. "
    "{silo} could not check that, so this receipt does not rely on it."
)
_GUARANTEED: Mapping[Guarantee, str] = {
    "exact": (
        "The model comes from training that never used the data, if the coordinator added up "
        "honestly. A rough count of all {unit}s, made earlier, still includes it."
    ),
    "certified": (
        "The model was trained with differential privacy (ε = {epsilon:g}, δ = {delta:g}). That "
        "limits how much anyone can learn from it about any one {unit}, but not to nothing."
    ),
    "approximate": "Nothing is proved. The model was repaired, but traces of the data may remain.",
    "withdrawn": "The model could not be repaired, so it was taken out of service and destroyed.",
}
_RETIRED = "The model was retired and destroyed, and with it all that it had learned from the data."
_ROWS = (
    "This dataset has no id column, so the request, and all that follows here, is about a single "
    "row. Any other row about the same person stays in use."
)
_NOT_COVERED = (
    "The records are still in the source system of {silo}, until its data steward deletes them "
    "there. Backups are out of reach, as are copies of a model that were downloaded earlier. This "
    "receipt does not say that any law has been met."
)
_filled = functools.lru_cache(maxsize=256)(textwrap.fill)  # A batch's receipts are nearly alike.


def receipt(
    silo: str,
    request: Requested,
    issued: Mapping[str, tuple[Certificate, bool]],
    ledger: LedgerState,
) -> str:
    """Return the receipt's text.

    `issued` has each job's certificate, and whether this silo saw evidence of the unlearning.
    """
    return "\n\n".join([*map(_filled, _paragraphs(silo, request, issued, ledger)), ""])


def _paragraphs(
    silo: str,
    request: Requested,
    issued: Mapping[str, tuple[Certificate, bool]],
    ledger: LedgerState,
) -> Iterator[str]:
    unit = ledger.datasets[request.dataset].unit
    subject = "your data" if unit == "person" else "one row"
    if request.erased_class:
        subject = f"the data of the class {request.erased_class.name!r}"
    elif request.erased_silo:
        subject = f"the data of {request.erased_silo}"
    filed = ledger.filings[request.request].time
    if request.scope == "person":  # A certificate's date allows for a clock that was wrong here.
        own = (c.requested_at for c, _ in issued.values() if c.request == request.request)
        filed = min(own, default=filed)
    yield f"Erasure receipt {request.request}, from {silo}"
    yield (
        f"On {filed:%d %B %Y} (UTC), {silo} recorded the request to erase {subject} from all "
        f"models that were trained on its dataset {request.dataset!r}. From then on, that data has "
        "not been used for ordinary training."
    )
    if (request.scope, unit) == ("person", "row"):
        yield _ROWS
    models: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for approval in ledger.jobs_bound_by(request.request):
        if approval.job_digest in issued:
            said = _of_one_model(silo, *issued[approval.job_digest], approval, unit)
            models[tuple(said)].append(repr(approval.job))
        elif ledger.has_ended(approval.job_digest):
            yield (
                f"The job {approval.job!r} was {ledger.closed[approval.job_digest].reason}, and "
                f"{silo} has destroyed its copies of it."
            )
        else:
            yield f"The model {approval.job!r}: the erasure is not finished yet."
    for (first, *rest), names in models.items():  # What holds of several is said once.
        named = f"Each of the models {', '.join(names)}" if names[1:] else f"The model {names[0]}"
        yield from (named + first, *rest)
    yield "What this does not cover: " + _NOT_COVERED.format(silo=silo)


def _of_one_model(
    silo: str, certificate: Certificate, seen: bool, approval: Approved, unit: Unit
) -> Iterator[str]:
    """Yield the paragraphs on one model. The first follows its name."""
    if Purpose.TRAINING not in approval.allowances:
        yield ": its job trained no model, and only released statistics. They stay as they are."
        return
    guarantee, bound = certificate.guarantee, approval.bound
    done = " ".join(_what_was_done(certificate))
    if not seen:
        done = _UNSEEN.format(silo=silo)
        guarantee = guarantee_for("person", "fused", private=bound is not None, withdrawn=False)
    yield f", on {certificate.sealed_at:%d %B %Y} (UTC): {done}"
    promise = _GUARANTEED[guarantee].format(unit=unit, **dict(bound or {}))
    if guarantee == "certified" and bound:
        promise += f" {wording.best_guess(bound, unit)}"
    yield f"What is guaranteed: {_RETIRED if certificate.retired else promise}"
    if certificate.exact_by:
        yield (
            f"What comes next: by {certificate.exact_by:%d %B %Y}, the model is due to be trained "
            "again from the start, without the data. This receipt is then issued again."
        )
    if assumption := assumption_of(approval.allowances, approval.start):
        yield f"What that assumes: {assumption}"


def _what_was_done(certificate: Certificate) -> Iterator[str]:
    repair = certificate.repair
    if certificate.model_after is None:
        yield "The model was destroyed."
    elif (certificate.method, certificate.scope) == ("fused", "class"):
        yield _DONE_FOR_A_CLASS
    elif certificate.method == "none":
        yield "The model was not changed."
    else:
        yield METHODS[certificate.method].receipt
        if METHODS[certificate.method].rereads_with:
            yield _READ_AGAIN
    if certificate.first_sealed_at:
        yield f"This replaces the receipt of {certificate.first_sealed_at:%d %B %Y}."
    if repair and repair.followed_by:
        yield "It was then trained a little further, without the data."
    if certificate.model_after not in (None, certificate.model_before):
        yield "The version before it was destroyed."
    if certificate.pending:
        yield f"Yet to confirm that they hold no old copy: {', '.join(certificate.pending)}."
    yield from certificate_text.caveats(certificate)
    if recipients := len({download.by for download in certificate.earlier_downloads}):
        yield f"Recipients who downloaded an earlier version of the model: {recipients}."
