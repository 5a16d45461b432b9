"""A histogram that is encoded before the noise, and the margins of the figures from it.

With plain counts, a sum over many bins collects the noise of each. Here a row is a unit vector that
changes slowly from one bin to the next: the matrix mechanism (Li et al., 2010). The sensitivity is
the same, but a smooth figure such as AUROC gets hardly more noise from thirty bins than from five.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rescind_core.quality import Estimate, Measure, rounded
from rescind_learning.histograms import Vector

Cells = NDArray[np.intp]
_DEVIATIONS = 2
_CLEAR = 3  # A denominator must be this many deviations of its noise above zero.
_ENDS = (0.05, 0.2)  # The shares of the rows that count as scoring lowest, or highest.
_UNSEEN_ROWS = 2
"""Rows that are assumed where they would change a figure most, as in Agresti and Coull (1998).

Without them, ten right answers out of ten would have no margin.
"""


class _Axis(NamedTuple):
    likeness: Vector
    vectors: Vector
    """A unit vector for each place, whose inner products are `likeness`."""
    inverse: Vector
    covariance: Vector


@lru_cache(maxsize=16)
def _axis(length: int, reach: float) -> _Axis:
    if not reach:
        return _Axis(*[np.eye(length)] * 4)
    apart = np.abs(np.subtract.outer(np.arange(length), np.arange(length)))
    likeness = np.exp(-apart / (reach * length))
    vectors = np.linalg.cholesky(likeness).astype(np.float64)
    inverse = np.linalg.inv(vectors).astype(np.float64)
    return _Axis(likeness, vectors, inverse, inverse.T @ inverse)


@dataclass(frozen=True, kw_only=True)
class Grid:
    """The cells of one histogram: by outcome, by step of time and by bin."""

    outcomes: int = 1
    steps: int = 1
    bins: int = 1
    reach: float = 0.25
    """The part of an axis over which two rows' vectors stay alike. With 0, it is plain counts."""
    share: float = 1
    """Its share of the sum's budget."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.outcomes, self.steps, self.bins

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def cells(self, outcomes: ArrayLike = 0, steps: ArrayLike = 0, bins: ArrayLike = 0) -> Cells:
        places = tuple(np.asarray(axis, np.intp) for axis in (outcomes, steps, bins))
        return np.asarray(np.ravel_multi_index(places, self.shape))

    @property
    def likeness(self) -> tuple[Vector, Vector]:
        """The inner products of two rows' vectors, by their steps and by their bins."""
        return _axis(self.steps, self.reach).likeness, _axis(self.bins, self.reach).likeness

    @property
    def covariance(self) -> tuple[Vector, Vector]:
        """That of unit noise once it is decoded, between steps and between bins."""
        return _axis(self.steps, self.reach).covariance, _axis(self.bins, self.reach).covariance

    def inner_products(self, cells: Cells) -> Vector:
        """Return those of each pair of cells along the last axis."""
        outcomes, steps, bins = np.unravel_index(cells, self.shape)
        return np.asarray(
            (outcomes[..., None] == outcomes[..., None, :])
            * self.likeness[0][steps[..., None], steps[..., None, :]]
            * self.likeness[1][bins[..., None], bins[..., None, :]]
        )

    def encode(self, counts: Vector) -> Vector:
        """Return the sum of the counted rows' vectors. `counts` may hold several histograms."""
        if not self.reach:
            return counts.ravel()
        by_step, by_bin = (_axis(length, self.reach).vectors for length in self.shape[1:])
        return np.ravel(by_step.T @ counts.reshape(-1, *self.shape) @ by_bin)

    def decode(self, encoded: Vector) -> Vector:
        """Undo `encode`. The histograms lie along the first axis."""
        if not self.reach:
            return encoded.reshape(-1, *self.shape)
        by_step, by_bin = (_axis(length, self.reach).inverse for length in self.shape[1:])
        return np.asarray(by_step.T @ encoded.reshape(-1, *self.shape) @ by_bin)


@dataclass(frozen=True)
class Statistic:
    """A function of a histogram: its value, and how it changes with each cell's count."""

    value: float
    slopes: Vector

    def __add__(self, other: Self) -> "Statistic":
        return Statistic(self.value + other.value, self.slopes + other.slopes)

    def __sub__(self, other: Self) -> "Statistic":
        return Statistic(self.value - other.value, self.slopes - other.slopes)

    def __mul__(self, other: "Statistic | float") -> "Statistic":
        if not isinstance(other, Statistic):
            return Statistic(self.value * other, self.slopes * other)
        slopes = self.slopes * other.value + other.slopes * self.value
        return Statistic(self.value * other.value, slopes)

    def __truediv__(self, other: Self) -> "Statistic":
        ratio = self.value / other.value
        return Statistic(ratio, (self.slopes - ratio * other.slopes) / other.value)


@dataclass(frozen=True, kw_only=True)
class Histogram:
    """Decoded counts, which the noise may have made negative. Margins are by the delta method."""

    grid: Grid
    counts: Vector
    variance: float
    """That of the noise in each encoded value."""
    design_effect: float = 1
    left_out: float = 0

    def sum(self, weights: ArrayLike = 1) -> Statistic:
        slopes = np.broadcast_to(np.asarray(weights, np.float64), self.grid.shape)
        return Statistic(float(np.sum(slopes * self.counts)), slopes)

    def of(self, outcome: int, weights: ArrayLike = 1) -> Statistic:
        """Return the weighted count of the rows with one outcome."""
        return self.sum((np.arange(self.grid.outcomes) == outcome)[:, None, None] * weights)

    def noise(self, one: Statistic, other: Statistic | None = None) -> float:
        """Return the variance that the noise gives a statistic, or the covariance of two."""
        if not self.variance:
            return 0
        by_step, by_bin = self.grid.covariance
        return self.variance * float(
            np.sum((by_step @ one.slopes @ by_bin) * (other or one).slopes)
        )

    def is_clear(self, count: Statistic) -> bool:
        return count.value > max(0.5, _CLEAR * math.sqrt(self.noise(count)))

    def count(self) -> Estimate:
        total = self.sum()
        margin = _DEVIATIONS * math.sqrt(self.noise(total))
        return Estimate(value=max(0, round(total.value)), margin=round(margin))

    def measure(
        self,
        statistic: Statistic,
        baseline: float | None = None,
        *,
        within: tuple[float, float] = (0, 1),
        doubt: float = 0,
        least_sampling: float = 0,
    ) -> Measure:
        """Return a statistic with its margins. `doubt` is a further margin due to the noise."""
        noise, squares = self.noise(statistic) + (doubt / _DEVIATIONS) ** 2, statistic.slopes**2
        sampling = self.design_effect * max(least_sampling, float(np.sum(self.counts * squares)))
        if self.grid.outcomes > 1:
            sampling += _UNSEEN_ROWS * float(squares.max())
        return Measure(
            value=rounded(np.clip(statistic.value, *within)),
            margin=rounded(
                math.hypot(_DEVIATIONS * math.sqrt(noise + sampling), self._lean(statistic))
            ),
            noise_margin=rounded(_DEVIATIONS * math.sqrt(noise)),
            baseline=None if baseline is None else rounded(np.clip(baseline, *within)),
        )

    def _lean(self, statistic: Statistic) -> float:
        """Return the most that the rows which were left out would move a statistic.

        That is if they are like the rows with the lowest or the highest scores, as those of persons
        with many rows often are.
        """
        if not self.left_out:
            return 0
        by_bin = np.sum(self.counts * statistic.slopes, axis=(0, 1))
        return self.left_out * float(np.abs(self._ends @ by_bin).max())

    @cached_property
    def _ends(self) -> Vector:
        """For each end of the scores: weights on the bins, which scale that end up to all rows."""
        rows = self.counts.sum(axis=(0, 1)).clip(0) + 1e-9
        beyond = np.array([rows.cumsum(), rows[::-1].cumsum()[::-1]]) - rows
        return np.concatenate(
            [((end * rows.sum() - beyond) / rows).clip(0, 1) / end for end in _ENDS]
        )

    def share(
        self, part: Statistic, whole: Statistic, baseline: float | None = None
    ) -> Measure | None:
        """Return one count as a share of another, or None if the noise hides that one."""
        return self.measure(part / whole, baseline) if self.is_clear(whole) else None
