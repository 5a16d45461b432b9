"""The figures for a label that is a number: the model's error, and that of the best constant."""

import math
from collections.abc import Sequence

import numpy as np

from rescind_core.quality import Binning, Decision, Figures
from rescind_learning.analytics.evaluation.histogram import Cells, Grid, Histogram
from rescind_learning.analytics.evaluation.metrics import Metrics, with_the_lost
from rescind_learning.histograms import Vector
from rescind_learning.labels.base import Labels
from rescind_learning.labels.regression import Regression

_BINS = 128
_NORMAL = math.pi / 2 - 1  # The variance of an absolute normal error, if its mean is 1.


class Errors(Metrics):
    """Counts the absolute errors, and the labels. Both are fractions of the label's range.

    Small values get narrower bins, as a range is often far wider than what is usual in it.
    """

    def __init__(self, binning: Binning, label: Regression) -> None:
        super().__init__(binning)
        self._label = label
        self.grids = [Grid(bins=_BINS, reach=1, share=0.7), Grid(bins=_BINS, share=0.3)]
        edges = np.square(np.linspace(0, 1, _BINS + 1))
        self._inner, self._middles = edges[1:-1], (edges[:-1] + edges[1:]) / 2

    def scores(self, outputs: Vector) -> Vector:
        return outputs[:, 0]

    def cells(self, outputs: Vector, labels: Labels) -> list[Cells]:
        values = self._label.wrongness(outputs, labels), (labels + 1) / 2
        return [np.searchsorted(self._inner, one) for one in values]

    def figures(self, histograms: Sequence[Histogram], decision: Decision) -> Figures:
        errors, labels = histograms
        middles, error = self._middles * self._label.width, None
        if errors.is_clear(errors.sum()):
            constant = None
            if labels.is_clear(everyone := labels.sum()):
                distances = np.abs(np.subtract.outer(middles, middles))
                constant = float(np.min(distances @ labels.counts[0, 0])) / everyone.value
            mean = errors.sum(middles) / errors.sum()
            # Noise can hide how the errors vary. They seldom vary less than normal ones.
            least = _NORMAL * mean.value**2 / errors.sum().value * bool(errors.variance)
            error = errors.measure(
                mean, constant, within=(0, self._label.width), least_sampling=least
            )
        return with_the_lost(count=errors.count(), error=error)
