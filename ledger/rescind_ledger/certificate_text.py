"""A certificate as text. The commands, the console and the report all use these functions."""

from collections.abc import Iterator

from rescind_ledger import wording
from rescind_ledger.entries.certificate import Certificate, Repair


def facts(
    one: Certificate, *others: Certificate, training_upload: int = 0
) -> Iterator[tuple[str, str]]:
    """Yield a certificate's facts as (name, text), or those of a group from `wording.by_run`.

    `training_upload` is the bytes of a round of training, and is shown for comparison.
    """
    group = (one, *others)
    yield "guarantee", guarantee(one)
    yield "method", wording.method_of(one)
    if one.repair:
        yield from _repair_facts(one, one.repair, training_upload)
    for name, before, after in wording.checked(one.check):
        yield name, f"{before} before, {after} after"
    if not (any(wording.checked(one.check)) or one.refresh or one.retired):
        yield "check", "nothing was measured"
    if cost := wording.cost(one.check):
        yield "loss of quality", cost
    yield from wording.probed(one)
    signers = ", ".join(dict.fromkeys(silo for each in group for silo in each.signed_requests))
    yield "requested", f"{wording.days(each.requested_at for each in group)}, by {signers}"
    yield "sealed", wording.days(each.first_sealed_at or each.sealed_at for each in group)
    if one.supersedes:
        yield "made exact" if one.model_after else "model destroyed", f"{one.sealed_at:%Y-%m-%d}"
    if one.exact_by:
        yield "due to be exact by", f"{one.exact_by:%Y-%m-%d}"
    deadlines = wording.days(each.deadline for each in group)
    yield "deadline", deadlines + ", which was missed" * one.is_late
    yield "confirmed by", ", ".join(one.confirmations) or "nobody"
    if one.pending:
        yield "yet to confirm", ", ".join(one.pending)
    taken = ((download.by, download.at) for download in one.earlier_downloads)
    yield "earlier downloads", wording.downloads(taken) or "none"


def guarantee(one: Certificate) -> str:
    bound = f", at ε = {one.bound.epsilon:g} and δ = {one.bound.delta:g}" if one.bound else ""
    return one.guarantee + bound


def remedy(*, refreshes: bool, on_demand: bool) -> str:
    """Return how to have a job's flagged erasures made exact."""
    if refreshes:
        return "A flag brings the next refresh forward, and so does `rescind operator refresh`."
    if on_demand:
        return "Train it again without the erased data, with `rescind operator retrain`."
    return (
        "The job has no second training. Submit a successor with `rescind operator submit "
        "--replaces`, which retires this model."
    )


def explanations(one: Certificate) -> Iterator[str]:
    """Yield paragraphs that explain a certificate's guarantee."""
    yield " ".join(filter(None, [one.meaning, one.assumption]))
    if one.bound:
        yield wording.best_guess(one.bound, one.unit or "person")
    yield from caveats(one)
    yield from filter(None, [wording.flag(one)])


def caveats(one: Certificate) -> Iterator[str]:
    """Yield the caveats of this particular erasure. A person's receipt shows them too."""
    if one.trained_start:
        yield wording.trained_start(one.trained_start)
    if one.carried_over:
        yield f"All that the refresh took from before it: {'; '.join(one.carried_over)}."
    if one.scope == "class" and one.repair and not one.supersedes:
        yield f"The check after unlearning: {wording.verdict(one.check)}"
    if one.is_late:
        yield f"The erasure was late: it was due by {one.deadline:%d %B %Y}."
    elif wording.is_exact_late(one):
        yield f"It became exact only after its deadline of {one.deadline:%d %B %Y}."


def _repair_facts(
    one: Certificate, repair: Repair, training_upload: int
) -> Iterator[tuple[str, str]]:
    if 0 < repair.adapter_weights < repair.model_weights:
        size = f"{repair.adapter_weights:,} of {repair.model_weights:,} weights"
        yield "adapter", f"{size}, in the layers {', '.join(repair.layers)}"
    if one.method == "sisa":
        yield "shards replayed", ", ".join(map(str, repair.replayed_shards)) or "none"
    if repair.rounds:
        beside = f", beside {training_upload:,} for the model" * bool(
            training_upload and not one.refresh
        )
        yield "rounds", str(repair.rounds)
        yield "upload a round", f"{repair.upload_bytes_per_round:,} bytes{beside}"
    if one.erased_class in repair.closed_outputs:
        when = "" if one.refresh else " after the check"
        yield "the class's output", f"closed{when}, so it is never predicted"
