"""A job's statistics and Kaplan-Meier curves as tables."""

import itertools
from collections.abc import Iterator

from rescind_ledger.entries.measurements import Described
from rescind_ledger.figures.table import Curves, Table, count
from rescind_ledger.wording import figure

_NOTE = "It counts one row of each person. A ± covers the privacy noise."


def tables(described: Described, *, most_columns: int | None = None) -> Iterator[Table]:
    shown = described.columns[:most_columns]
    for one in shown:
        mean = f", mean {one.mean.value:.5g} ± {one.mean.margin:.2g}" if one.mean else ""
        notes = [_NOTE] * (one is shown[-1])
        if notes and (more := len(described.columns) - len(shown)):
            notes.append(f"`rescind results` shows the other {more:,} columns too.")
        yield Table(
            title=f"{one.column}: {count(one.count)} persons, {count(one.missing)} missing{mean}",
            header=("value", "persons"),
            rows=[(name, count(persons)) for name, persons in one.histogram],
            bars=[persons for _, persons in one.histogram],
            notes=notes,
        )
    for column, group in itertools.groupby(described.survival, lambda curve: curve.column):
        curves = {curve.group or "all persons": dict(curve.points) for curve in group}
        times = sorted({time for points in curves.values() for time in points})
        notes = [_NOTE]
        if drowned := [name for name, points in curves.items() if not points]:
            notes.append(f"The noise drowns the curve of {', '.join(map(repr, drowned))}.")
        yield Table(
            title="Survival (Kaplan-Meier), " + (f"by {column}" if column else "all persons"),
            header=("until", *curves),
            rows=[
                (
                    f"{time:g}",
                    *(figure(own[time]) if time in own else "" for own in curves.values()),
                )
                for time in times
            ],
            notes=notes,
            curves=Curves(
                across="time",
                lines={name: list(points.items()) for name, points in curves.items() if points},
                kind="survival",
            ),
        )
