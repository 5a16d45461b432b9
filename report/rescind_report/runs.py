"""The table of one job's erasures, with a row for each run."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from rescind_ledger import wording
from rescind_ledger.entries.certificate import Certificate, Download
from rescind_report.pdf import Block

_HEADER = ("Erased", "Requested", "Sealed", "Method: guarantee", "Nearest deadline")
_MOST_LISTED = 20
_MOST_CHECKS = 3


class Erasure(NamedTuple):
    latest: Certificate
    first: Certificate | None
    """The certificate that `latest` supersedes. A silo's own export does not have it."""
    overdue: bool
    """Whether it was due to be exact by the time of the export, and is not."""


def table(erasures: Sequence[Erasure]) -> Block:
    by_request = {one.latest.request: one for one in erasures}
    runs = wording.by_run(sorted((one.latest for one in erasures), key=lambda one: one.sealed_at))

    def row_of(run: list[Certificate]) -> Hashable:
        """Runs without a repair differ only in their dates, so neighbours share a row."""
        one = run[0]
        alone = one.request if one.repair or one.supersedes else None
        return alone, wording.standing(one), by_request[one.request].overdue

    rows: list[Sequence[str]] = [_HEADER]
    listed: set[Download] = set()
    for _, alike in itertools.groupby(runs, row_of):
        group = [one for run in alike for one in run]
        own = [by_request[one.request] for one in group]
        issues = [*group, *(one.first for one in own if one.first)]
        taken = {download for one in issues for download in one.earlier_downloads} - listed
        listed |= taken
        rows.append((*_cells(group), " ".join([*_faults(own), *_notes(own), *_downloads(taken)])))
    return Block(kind="table", rows=rows, widths=(2.6, 1.2, 1.2, 1.7, 1.5))


def _cells(group: Sequence[Certificate]) -> Iterator[str]:
    one = group[0]
    yield wording.subject_of_all(group)
    yield wording.days(each.requested_at for each in group)
    yield wording.days(each.sealed_at for each in group)
    method = wording.short_method_of(one)
    if one.repair and not one.refresh:
        method = wording.method_of(one)
    yield f"{wording.capitalised(method)}: {one.guarantee}"
    deadline = min(each.deadline for each in group)
    yield f"{deadline:%Y-%m-%d}, {'missed' if one.is_late else 'met'}"


def _faults(erasures: Sequence[Erasure]) -> Iterator[str]:
    """Yield what is late or unconfirmed, with the requests to ask about."""
    one, faults = erasures[0].latest, []
    overdue = [each.latest for each in erasures if each.overdue]
    if one.is_late:
        faults.append("LATE: sealed after the deadline.")
    if wording.is_exact_late(one):
        faults.append("Sealed in time, but exact only after the deadline.")
    if overdue:
        faults.append(f"OVERDUE: due to be exact by {one.exact_by:%Y-%m-%d}, and is not.")
    yield from faults
    if faults:
        ids = [each.latest.request for each in erasures]
        more = f", and {len(ids) - _MOST_LISTED:,} more" * (len(ids) > _MOST_LISTED)
        yield f"Request{'s' * (len(ids) > 1)}: {', '.join(ids[:_MOST_LISTED])}{more}."
    if one.pending:
        confirmed = ", ".join(one.confirmations) or "nobody"
        yield f"YET TO CONFIRM: {', '.join(one.pending)}. Confirmed by {confirmed}."
    if one.exact_by and not overdue:
        yield f"Due to be exact by {one.exact_by:%Y-%m-%d}."


def _notes(erasures: Sequence[Erasure]) -> Iterator[str]:
    one = erasures[0].latest
    if one.scope != "person":
        yield f"Requested by {', '.join(one.signed_requests)}."
    if one.supersedes:
        times = (each.latest.first_sealed_at or each.latest.sealed_at for each in erasures)
        firsts = [each.first for each in erasures if each.first]
        counts = Counter(f"{c.guarantee} ({wording.short_method_of(c)})" for c in firsts)
        how = ", ".join(f"{n:,} " * (len(erasures) > 1) + name for name, n in counts.items())
        yield f"First sealed {wording.days(times)}{f': {how}' * bool(how)}."
        yield from _checks(firsts, "The check then")
        promised = [c.exact_by for c in firsts if c.exact_by and c.exact_by < one.sealed_at]
        if promised:
            yield f"Due to be exact by {wording.days(promised)}, which was missed."
    yield from _checks([one], "The check")
    yield from filter(None, [wording.flag(one)])
    yield from (f"The {name}: {scores}." for name, scores in wording.probed(one))
    if one.repair and not one.refresh and not any(wording.checked(one.check)):
        yield "Nothing was measured."
    if one.repair and one.method == "sisa":
        shards = ", ".join(map(str, one.repair.replayed_shards)) or "none"
        yield f"Shards replayed: {shards}."
    if one.repair and one.erased_class in one.repair.closed_outputs:
        yield "The class's output is closed, so it is never predicted."


def _checks(certificates: Sequence[Certificate], when: str) -> Iterator[str]:
    """Yield what these certificates' checks measured: each, or of many the first and the last."""
    ordered = sorted(certificates, key=lambda one: one.sealed_at)
    figures: dict[str, list[tuple[str, str]]] = {}
    for check in {one.sealed_at: one.check for one in ordered}.values():
        for name, before, after in wording.checked(check):
            figures.setdefault(name, []).append((before, after))
    parts = []
    for name, pairs in figures.items():
        told = "; ".join(f"{before} before, {after} after" for before, after in pairs)
        if len(pairs) > _MOST_CHECKS:
            (first, _), (_, last) = pairs[0], pairs[-1]
            told = f"{first} before the first of {len(pairs)} runs, {last} after the last"
        parts.append(f"{name} {told}")
    if parts:
        yield f"{when}: {'; '.join(parts)}."
    for one in ordered:
        if one.scope == "class" and one.repair and not one.supersedes and not one.refresh:
            yield f"The check after unlearning: {wording.verdict(one.check)}"


def _downloads(taken: set[Download]) -> Iterator[str]:
    if taken:
        ordered = sorted(taken, key=lambda download: download.at)
        yield f"Downloaded by {wording.downloads((one.by, one.at) for one in ordered)}."
