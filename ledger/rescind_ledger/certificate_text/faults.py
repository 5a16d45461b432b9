"""What went wrong with an erasure, and what mends it."""

from collections.abc import Iterator
from datetime import datetime

from rescind_ledger import wording
from rescind_ledger.certificate_text.statement import Statement
from rescind_ledger.entries.certificate import Certificate


def missed(one: Certificate) -> Statement | None:
    if one.is_late:
        return Statement(
            "late",
            f"LATE: sealed after its deadline of {one.deadline:%Y-%m-%d}.",
            f"The erasure was late: it was due by {one.deadline:%d %B %Y}.",
        )
    if wording.is_exact_late(one):
        return Statement(
            "late",
            f"LATE: sealed in time, but exact only after its deadline of {one.deadline:%Y-%m-%d}.",
            f"It became exact only after its deadline of {one.deadline:%d %B %Y}.",
        )
    return None


def flags(one: Certificate, now: datetime, *, has_model: bool) -> Iterator[Statement]:
    if has_model and (flag := wording.flag(one)):
        yield Statement("flagged", flag)
    if has_model and one.is_overdue(now):
        yield Statement(
            "overdue",
            f"OVERDUE: due to be exact by {one.exact_by:%Y-%m-%d}, and is not.",
            f"Training again without the data is overdue: it was due by {one.exact_by:%d %B %Y}.",
        )
    if silos := ", ".join(one.pending):
        yield Statement(
            "unconfirmed",
            f"YET TO CONFIRM: {silos}, which may still hold the old weights.",
            f"Yet to confirm that they hold no old copy: {silos}.",
        )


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
