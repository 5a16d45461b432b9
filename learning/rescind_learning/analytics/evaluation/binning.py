"""A first, cheap sum that puts an evaluation's bins where the scores are.

Each person adds one score to a fine, fixed grid, and their number of rows to a second one.
"""

import math

import numpy as np

from rescind_core.quality import MOST_BINS, MOST_ROWS, Binning
from rescind_learning.analytics.evaluation.histogram import Grid
from rescind_learning.analytics.evaluation.layout import metrics_for
from rescind_learning.analytics.evaluation.metrics import sigmoid
from rescind_learning.histograms import Vector
from rescind_learning.spec.data_spec import Data

_LARGEST_SCORE, _LINEAR_UP_TO = 30, 3
_FEWEST_BINS, _MOST_WITH_NOISE = 16, 64
_LEAST_SPREAD_OUT = 0.2
"""The share of the bins that go by a broad guess, so that none is wide where rows were missed."""
_WITH_MORE_ROWS = 0.05
"""The share of persons who may have more rows than `rows_each`. The noise grows with that."""
_EDGES = np.linspace(-5, 5, 21)
DEFAULT_BINNING = Binning(
    edges=tuple(_EDGES.tolist()), centres=(-6, *(_EDGES[1:] - 0.25).tolist(), 6)
)
"""For where that sum cannot run."""


class ScoreSurvey:
    """That sum's vector. One person's part of it has at most the norm 1."""

    def __init__(self, data: Data, *, noised: bool) -> None:
        self._metrics, self._noised = metrics_for(data, DEFAULT_BINNING), noised
        self._scores = Grid(bins=160, reach=1 / 20) if noised else Grid(bins=1024, reach=0)
        self._weights = (math.sqrt(0.7), math.sqrt(0.3)) if noised else (1, 1)
        end = math.asinh(_LARGEST_SCORE / _LINEAR_UP_TO)
        self._edges = _LINEAR_UP_TO * np.sinh(np.linspace(-end, end, self._scores.bins + 1))
        self.length = self._scores.bins + MOST_ROWS

    def tally(self, outputs: Vector, rows: Vector) -> Vector:
        """Take the outputs for one row of each person, and the number of each one's rows."""
        bins = np.searchsorted(self._edges[1:-1], self._metrics.scores(outputs))
        scores = self._scores.encode(np.bincount(bins, minlength=self._scores.bins).astype(float))
        by_rows = np.bincount(
            np.rint(rows).clip(1, MOST_ROWS).astype(np.intp) - 1, minlength=MOST_ROWS
        )
        return np.concatenate([self._weights[0] * scores, self._weights[1] * by_rows])

    def binning(self, total: Vector, deviation: float, later_deviation: float) -> Binning:
        """Return the bins for a sum whose noise multiplier will be `later_deviation`."""
        (of_scores, of_rows), split = self._weights, self._scores.bins
        density = self._density(total[:split] / of_scores, deviation / of_scores)
        if (persons := density.sum()) < 0.5:
            return DEFAULT_BINNING
        # Sampling errs by about the root of the persons. Noise that is far less does no harm.
        affordable = math.sqrt(persons) / (6 * later_deviation) if self._noised else math.inf
        rows_each, design_effect, left_out = _rows(
            total[split:] / of_rows, deviation / of_rows, persons, affordable
        )
        # Both classes get equally many bins, so a rare one's high scores are told apart.
        middles, bins = (self._edges[:-1] + self._edges[1:]) / 2, MOST_BINS
        wanted = _mixed(density * sigmoid(middles), density * sigmoid(-middles))
        if self._noised:
            bins = round(0.8 * math.sqrt(persons / later_deviation))
            bins = min(_MOST_WITH_NOISE, max(_FEWEST_BINS, bins))
            about_the_mean = sigmoid(self._edges - np.average(middles, weights=density))
            broad = _mixed(np.diff(sigmoid(self._edges)), np.diff(about_the_mean))
            trust = (1 - _LEAST_SPREAD_OUT) * persons / (persons + 20 * deviation)
            wanted = trust * wanted + (1 - trust) * broad
            density = trust * density / persons + (1 - trust) * broad
        levels = np.append(0, np.cumsum(wanted))
        edges = np.unique(np.interp(np.arange(1, bins) / bins, levels, self._edges).round(4))
        ends = np.array([self._edges[0], *edges, self._edges[-1]])
        mass, moment = (
            np.diff(np.interp(ends, self._edges, np.append(0, np.cumsum(one))))
            for one in (density, density * middles)
        )
        centres = np.clip(moment / np.maximum(mass, 1e-300), ends[:-1], ends[1:])
        return Binning(
            edges=tuple(edges.tolist()),
            centres=tuple(centres.round(4).tolist()),
            rows_each=rows_each,
            design_effect=round(design_effect, 3),
            left_out=round(left_out, 4),
        )

    def _density(self, encoded: Vector, deviation: float) -> Vector:
        """Return smooth counts that are never negative, and are zero where there is only noise.

        It is non-negative least squares by multiplicative steps, stopped early.
        """
        counts: Vector = self._scores.decode(encoded).ravel()
        if not self._noised:
            return counts.clip(0)
        likeness = self._scores.likeness[1]
        target = np.maximum(likeness @ counts - 2 * deviation, 0)
        counts = np.ones_like(counts)
        for _ in range(round(min(2000, 2 + target.max() / deviation))):
            counts *= target / (likeness @ counts + 1e-300)
        return counts


def _mixed(*densities: Vector) -> Vector:
    return np.asarray(np.mean([one / max(one.sum(), 1e-300) for one in densities], axis=0))


def _rows(
    counts: Vector, deviation: float, persons: float, affordable: float
) -> tuple[int, float, float]:
    """Return `rows_each`, `design_effect` (Kish, 1965) and `left_out`, as a `Binning` has them."""
    sizes = np.arange(1, MOST_ROWS + 1)
    # A count next to a clear one needs less to be believed. But a second row doubles the noise.
    clear = counts > 3.5 * deviation + 0.5
    likely = np.roll(clear, 1) & (counts > np.where(sizes == 2, 2.5, 1) * deviation + 0.5)
    seen = np.where(clear | likely, counts, 0)
    needed = sizes[seen.sum() - seen.cumsum() <= _WITH_MORE_ROWS * persons][0]
    most = sizes[clear].max(initial=1)
    each = int(max(needed, min(most, affordable)))
    counted = np.minimum(sizes, each)
    # The noise hides a thin tail. If it is geometric, it loses over twice its first count.
    lost = float(max(seen @ (sizes - counted), 2 * counts[each : each + 1].sum())) * (each > 1)
    rows = max(1, float(seen @ counted))
    return each, float(max(1, seen @ np.square(counted) / rows)), lost / (rows + lost)
