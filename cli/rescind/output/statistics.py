"""A job's federated statistics, as text and as JSON."""

from typing import Any

from rescind.output.terminal import say, say_table
from rescind_ledger.entries.coordinator import ColumnFigures, Described, Estimate, SurvivalCurve
from rescind_ledger.verify.verifier import Verified


def as_json(audit: Verified) -> dict[str, Any] | None:
    return {
        one.column: one.model_dump(exclude={"column"})
        | {"histogram": {name: count.model_dump() for name, count in one.histogram}}
        for one in _columns(audit)
    } or None


def survival_json(audit: Verified) -> list[dict[str, Any]] | None:
    return [
        {
            "column": curve.column,
            "group": curve.group,
            "points": [{"time": time, **share.model_dump()} for time, share in curve.points],
        }
        for curve in _curves(audit)
    ] or None


def show(audit: Verified) -> None:
    for one in _columns(audit):
        mean = f", mean {one.mean.value:.5g} ± {one.mean.margin:.2g}" if one.mean else ""
        say(f"{one.column}: {_count(one.count)} persons, {_count(one.missing)} missing{mean}")
        say_table(*((name, _count(count)) for name, count in one.histogram))
        say()
    for curve in _curves(audit):
        whose = f"{curve.column} is {curve.group}" if curve.column else "all persons"
        drowned = ": too few persons for the noise" * (not curve.points)
        say(f"Survival (Kaplan-Meier), {whose}{drowned}")
        if curve.points:
            say_table(
                *(
                    (f"until {time:g}", f"{s.value:.3f} ± {s.margin:.3f}")
                    for time, s in curve.points
                )
            )
        say()


def _latest(audit: Verified) -> Described | None:
    return next((r.entry for r in reversed(audit.log) if isinstance(r.entry, Described)), None)


def _columns(audit: Verified) -> tuple[ColumnFigures, ...]:
    return described.columns if (described := _latest(audit)) else ()


def _curves(audit: Verified) -> tuple[SurvivalCurve, ...]:
    return described.survival if (described := _latest(audit)) else ()


def _count(estimate: Estimate) -> str:
    return f"{estimate.value:,.0f}" + (f" ± {estimate.margin:,.0f}" if estimate.margin else "")
