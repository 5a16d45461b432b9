"""Federated statistics: counts, means and histograms, from one row of each person.

Bins come from the job's ranges. A person adds 1 to one count of each column, and a value in
[−1, 1] to the sum of each numeric one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rescind_learning.analytics.metrics import Counts
from rescind_learning.data.persons import Examples
from rescind_learning.labels import label_kind
from rescind_learning.labels.base import Figure
from rescind_learning.spec.job_file import Spec, Statistics


@dataclass(frozen=True, kw_only=True)
class Description:
    column: str
    count: Figure
    missing: Figure
    mean: Figure | None
    """None for a categorical column, and where the count is too small for the noise."""
    histogram: dict[str, Figure]


@dataclass(frozen=True)
class _Column:
    name: str
    bins: tuple[str, ...]
    range: tuple[float, float] | None

    @property
    def length(self) -> int:
        """The number of values: one for each bin, one for missing cells, and for numbers a sum."""
        return len(self.bins) + 1 + bool(self.range)

    def tally(self, cells: NDArray[np.float64]) -> Counts:
        places = cells
        if self.range:
            # The 1e-6 keeps a value on a bin's edge in that bin, despite float32's rounding.
            places = np.minimum((cells + 1 + 1e-6) / 2 * len(self.bins), len(self.bins) - 1)
        places = np.nan_to_num(places, nan=len(self.bins)).astype(np.intp)
        counts = np.bincount(places, minlength=self.length).astype(np.float64)
        if self.range:
            counts[-1] = np.nansum(cells)
        return counts

    def describe(self, total: Counts, deviation: float) -> Description:
        counts, missing = total[: len(self.bins)].tolist(), float(total[len(self.bins)])
        count, mean = Figure(sum(counts), 2 * deviation * math.sqrt(len(counts))), None
        if self.range and count.value > max(0.5, 2 * count.margin):
            (low, high), scaled = self.range, min(1.0, max(-1.0, total[-1] / count.value))
            margin = math.hypot(2 * deviation, scaled * count.margin) / count.value
            mean = Figure(low + (scaled + 1) * (high - low) / 2, margin * (high - low) / 2)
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
        kinds = [(name, f.categories, f.range) for name, f in data.features.items()]
        kinds += [(name, tuple(c.groups), c.range) for name, c in label_kind(data).columns.items()]
        self._columns = {
            place: _Column(name, _intervals(range, wanted.bins) if range else values or (), range)
            for place, (name, values, range) in enumerate(kinds)
            if wanted.columns is None or name in wanted.columns
        }
        self.length = sum(column.length for column in self._columns.values())
        self.sensitivity = math.sqrt(sum(1 + bool(c.range) for c in self._columns.values()))

    def tally(self, batch: Examples) -> Counts:
        """Return a batch's counts. Its inputs are cells, as `Encoder.cells` gives them."""
        cells = np.column_stack([batch.inputs, batch.labels]).astype(np.float64)
        return np.concatenate([c.tally(cells[:, place]) for place, c in self._columns.items()])

    def describe(self, total: Counts, noise: float) -> Iterator[Description]:
        """Yield each column's figures. `noise` is the noise multiplier of the whole sum."""
        for column in self._columns.values():
            yield column.describe(total[: column.length], noise * self.sensitivity)
            total = total[column.length :]


def _intervals(range: tuple[float, float], bins: int) -> tuple[str, ...]:
    return tuple(f"{a:.12g} to {b:.12g}" for a, b in pairwise(np.linspace(*range, bins + 1)))
