"""The figures for a time to an event: Harrell's concordance index, and calibration."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from rescind_core.quality import Binning, Decision, Figures, Measure
from rescind_learning.analytics.evaluation.histogram import Cells, Grid, Histogram, Statistic
from rescind_learning.analytics.evaluation.metrics import (
    Metrics,
    calibration,
    logit,
    sigmoid,
    with_the_lost,
)
from rescind_learning.histograms import Vector
from rescind_learning.labels.base import Labels
from rescind_learning.labels.survival import Survival

_CENSORED, _EVENT = 0, 1


class TimeToEvent(Metrics):
    """Counts rows by whether they had the event, by the steps survived, and by predicted risk."""

    def __init__(self, binning: Binning, label: Survival) -> None:
        super().__init__(binning)
        # Two rows that end in the same step are not compared, so time is as fine as noise allows.
        self._label, self._finer = label, math.ceil(self.bins / 2 / label.time_steps)
        self._steps = self._finer * label.time_steps
        self.grids = [Grid(outcomes=2, steps=self._steps + 1, bins=self.bins)]

    def scores(self, outputs: Vector) -> Vector:
        return logit(self._label.answers(outputs, np)[:, 0])

    def cells(self, outputs: Vector, labels: Labels) -> list[Cells]:
        survived = self._label.steps_survived(labels, self._finer)
        return [self.grids[0].cells(labels[:, 1], survived, self.bins_of(outputs))]

    def figures(self, histograms: Sequence[Histogram], decision: Decision) -> Figures:
        (counts,) = histograms
        return with_the_lost(
            count=counts.count(),
            c_index=c_index(counts),
            calibration=calibration(counts, sigmoid(self.centres), partial(self._risk, counts)),
        )

    def _risk(self, counts: Histogram, bins: Vector) -> Statistic | None:
        """Return these bins' risk as `predict` means it: 1 minus the mean Kaplan-Meier survival.

        Where the noise hides who is still at risk, the last hazard goes on.
        """
        if not counts.is_clear(counts.sum(bins)):
            return None
        one = Statistic(1, np.zeros(counts.grid.shape))
        steps = np.arange(self._steps + 1)[:, None] / self._finer
        survival, hazard, total = one, one * 0, one * 0
        for step in range(self._label.time_steps):
            events = counts.of(_EVENT, bins * (np.floor(steps) == step))
            at_risk = counts.of(_EVENT, bins * (steps >= step))
            at_risk += counts.of(_CENSORED, bins * np.clip(steps - step, 0, 1))
            if counts.is_clear(at_risk):
                hazard = events / at_risk
            survival *= one - hazard
            total += survival
        return one - total * (1 / self._label.time_steps)


def c_index(counts: Histogram) -> Measure | None:
    """Return the chance that a row with the event has a higher risk than one that outlived it."""
    _, steps, bins = counts.grid.shape
    earlier = np.triu(np.ones((steps, steps)), 1)
    riskier = np.tril(np.ones((bins, bins))) - np.eye(bins) / 2
    concordant, comparable = (
        _pairs(counts, earlier, by) for by in (riskier, np.ones_like(riskier))
    )
    if not (counts.is_clear(counts.of(_EVENT)) and counts.is_clear(comparable)):
        return None
    return counts.measure(concordant / comparable, 0.5)


def _pairs(counts: Histogram, by_step: Vector, by_bin: Vector) -> Statistic:
    """Count the pairs of a row with the event and any other, weighted by their steps and bins."""
    events, everyone = counts.counts[_EVENT], counts.counts.sum(axis=0)
    as_first, as_second = by_step @ everyone @ by_bin.T, by_step.T @ events @ by_bin
    # The noise of two cells of events is correlated, so their product is biased by this much.
    of_steps, of_bins = counts.grid.covariance
    bias = counts.variance * np.sum(by_step * of_steps) * np.sum(by_bin * of_bins)
    value = float(np.sum(events * as_first) - bias)
    return Statistic(value, np.array([as_second, as_first + as_second]))
