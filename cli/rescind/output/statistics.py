"""A job's federated statistics as JSON."""

from typing import Any

from rescind_ledger.entries.measurements import Described


def as_json(described: Described | None) -> dict[str, Any] | None:
    return {
        one.column: one.model_dump(exclude={"column"})
        | {"histogram": {name: count.model_dump() for name, count in one.histogram}}
        for one in (described.columns if described else ())
    } or None


def survival_json(described: Described | None) -> list[dict[str, Any]] | None:
    return [
        {
            "column": curve.column,
            "group": curve.group,
            "points": [{"time": time, **share.model_dump()} for time, share in curve.points],
        }
        for curve in (described.survival if described else ())
    ] or None
