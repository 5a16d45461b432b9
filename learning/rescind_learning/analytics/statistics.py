"""Federated statistics: counts, means and histograms, from one row of each person.

Bins come from the job's ranges. A person adds 1 to one count of each column, and a value in
[−1, 1] to the sum of each numeric one. For survival, they also add 1 to each set of curves.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rescind_learning.analytics.kaplan_meier import Curve, KaplanMeier
from rescind_learning.data.persons import Examples
from rescind_learning.histograms import Vector
from rescind_learning.labels import label_kind
from rescind_learning.labels.base import Figure
from rescind_learning.labels.survival import Survival
from rescind_learning.spec.axis import Axis
from rescind_learning.spec.job_file import Spec, Statistics


@dataclass(frozen=True, kw_only=True)
class Description:
    column: str
    count: Figure
    missing: Figure
    mean: Figure | None
    """None for categories and dates, and where the count is too small for the noise."""
    histogram: dict[str, Figure]


@dataclass(frozen=True)
class _Column:
    name: str
    bins: tuple[str, ...]
    axis: Axis | None

    @property
    def length(self) -> int:
        """The number of values: one for each bin, one for missing cells, and for numbers a sum."""
        return len(self.bins) + 1 + bool(self.axis)

    def tally(self, cells: NDArray[np.float64]) -> Vector:
        places = cells
        if self.axis:
            # The 1e-6 keeps a value on a bin's edge in that bin, despite float32's rounding.
            places = np.minimum((cells + 1 + 1e-6) / 2 * len(self.bins), len(self.bins) - 1)
        places = np.nan_to_num(places, nan=len(self.bins)).astype(np.intp)
        counts = np.bincount(places, minlength=self.length).astype(np.float64)
        if self.axis:  # The mean is that of the values themselves, also on a logarithmic axis.
            counts[-1] = np.nansum(
                Axis(self.axis.low, self.axis.high).scaled(self.axis.unscaled(cells))
            )
        return counts

    def describe(self, total: Vector, deviation: float) -> Description:
        counts, missing = total[: len(self.bins)].tolist(), float(total[len(self.bins)])
        count, mean = Figure(sum(counts), 2 * deviation * math.sqrt(len(counts))), None
        if self.axis and not self.axis.of_dates and count.value > max(0.5, 2 * count.margin):
            scaled = min(1.0, max(-1.0, total[-1] / count.value))
            margin = math.hypot(2 * deviation, scaled * count.margin) / count.value
            half = (self.axis.high - self.axis.low) / 2
            mean = Figure(self.axis.low + (scaled + 1) * half, margin * half)
        return Description(
            column=self.name,
            count=count,
            missing=Figure(missing, 2 * deviation),
            mean=mean,
            histogram={n: Figure(c, 2 * deviation) for n, c in zip(self.bins, counts, strict=True)},
        )


class StatisticsLayout:
    """The vector of counts that a job's statistics need: its length, sensitivity and meaning."""

    def __init__(self, spec: Spec) -> None:
        data, wanted = spec.data, spec.statistics or Statistics()
        label = label_kind(data)
        kinds = [(name, f.levels, f.axis) for name, f in data.features.items()]
        kinds += [(name, tuple(c.groups), c.axis) for name, c in label.columns.items()]
        self._columns = {
            place: _Column(name, _intervals(axis, wanted.bins) if axis else values, axis)
            for place, (name, values, axis) in enumerate(kinds)
            if wanted.columns is None or name in wanted.columns
        }
        groupings = (None, *(wanted.groups or ()))
        self._curves = (
            [KaplanMeier(label, data, by) for by in groupings]
            if isinstance(label, Survival)
            else []
        )
        self._curves_start = sum(column.length for column in self._columns.values())
        self.length = self._curves_start + sum(curves.length for curves in self._curves)
        counts = sum(1 + bool(column.axis) for column in self._columns.values())
        self.sensitivity = math.sqrt(counts + len(self._curves))

    def tally(self, batch: Examples) -> Vector:
        """Return a batch's counts. Its inputs are cells, as `Encoder.cells` gives them."""
        cells = np.column_stack([batch.inputs, batch.labels]).astype(np.float64)
        counts = [column.tally(cells[:, place]) for place, column in self._columns.items()]
        return np.concatenate([*counts, *(curves.tally(batch) for curves in self._curves)])

    def describe(self, total: Vector, noise: float) -> Iterator[Description]:
        """Yield each column's figures. `noise` is the noise multiplier of the whole sum."""
        for column in self._columns.values():
            yield column.describe(total[: column.length], noise * self.sensitivity)
            total = total[column.length :]

    def survival(self, total: Vector, noise: float) -> Iterator[Curve]:
        """Yield the Kaplan-Meier curves, if the label is a time to an event."""
        total = total[self._curves_start :]
        for curves in self._curves:
            yield from curves.describe(total[: curves.length], noise * self.sensitivity)
            total = total[curves.length :]


def _intervals(axis: Axis, bins: int) -> tuple[str, ...]:
    edges = axis.unscaled(np.linspace(-1, 1, bins + 1)).round(12) + 0.0
    names = [axis.name_of(edge, 4 if axis.logarithmic else 12) for edge in edges]
    return tuple(f"{a} to {b}" for a, b in pairwise(names))
