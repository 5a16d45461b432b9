"""A job's federated statistics, as text and as JSON."""

from typing import Any

from rescind.output.terminal import say, say_table
from rescind_ledger.entries.coordinator import ColumnFigures, Described, Estimate
from rescind_ledger.verify.verifier import Verified


def as_json(audit: Verified) -> dict[str, Any] | None:
    return {
        one.column: one.model_dump(exclude={"column"})
        | {"histogram": {name: count.model_dump() for name, count in one.histogram}}
        for one in _columns(audit)
    } or None


def show(audit: Verified) -> None:
    for one in _columns(audit):
        mean = f", mean {one.mean.value:.5g} ± {one.mean.margin:.2g}" if one.mean else ""
        say(f"{one.column}: {_count(one.count)} persons, {_count(one.missing)} missing{mean}")
        say_table(*((name, _count(count)) for name, count in one.histogram))
        say()


def _columns(audit: Verified) -> tuple[ColumnFigures, ...]:
    return next(
        (r.entry.columns for r in reversed(audit.log) if isinstance(r.entry, Described)), ()
    )


def _count(estimate: Estimate) -> str:
    return f"{estimate.value:,.0f}" + (f" ± {estimate.margin:,.0f}" if estimate.margin else "")
