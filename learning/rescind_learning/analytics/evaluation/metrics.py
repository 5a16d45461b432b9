"""The interface by which each kind of label is evaluated, and what those kinds share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from rescind_core.quality import (
    Binning,
    Calibration,
    CurvePoint,
    Decision,
    Figures,
    Measure,
    rounded,
)
from rescind_learning.analytics.evaluation.histogram import (
    Cells,
    Grid,
    Histogram,
    Statistic,
)
from rescind_learning.histograms import Vector
from rescind_learning.labels.base import Labels

_MOST_POINTS, _BINS_IN_A_POINT = 10, 3


class Metrics(ABC):
    grids: Sequence[Grid]
    """A row is counted in one cell of each. Their shares add up to 1."""

    def __init__(self, binning: Binning) -> None:
        self.edges, self.centres = np.array(binning.edges), np.array(binning.centres)
        self.bins = len(self.edges) + 1

    @abstractmethod
    def scores(self, outputs: Vector) -> Vector:
        """Return the log-odds by which each row is put into a bin."""

    @abstractmethod
    def cells(self, outputs: Vector, labels: Labels) -> list[Cells]:
        """Return each row's cell in each grid."""

    @abstractmethod
    def figures(self, histograms: Sequence[Histogram], decision: Decision) -> Figures:
        """Return the figures, from a histogram for each grid."""

    def bins_of(self, outputs: Vector) -> Cells:
        return np.searchsorted(self.edges, self.scores(outputs), side="right")


def sigmoid(log_odds: Vector) -> Vector:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


def logit(probability: Vector | float) -> Vector:
    inside = np.clip(probability, 1e-15, 1 - 1e-15)
    return np.asarray(np.log(inside) - np.log1p(-inside))


def with_the_lost(**figures: object) -> Figures:
    """Return figures that all apply, so that any which is None was lost in the noise."""
    lost = tuple(name for name, figure in figures.items() if figure is None)
    return Figures.model_validate(figures | {"lost": lost})


def calibration(
    histogram: Histogram, predicted: Vector, observed: Callable[[Vector], Statistic | None]
) -> Calibration | None:
    """Compare each bin's predicted risk with what `observed` gives for a selection of the bins."""
    if (overall := observed(np.ones(len(predicted)))) is None:
        return None
    expected = histogram.sum(predicted) / histogram.sum()
    if expected.value <= 3 * math.sqrt(histogram.noise(expected)):
        return None
    curve = []
    points = min(_MOST_POINTS, math.ceil(len(predicted) / _BINS_IN_A_POINT))
    for bins in np.array_split(np.arange(len(predicted)), points):
        chosen = np.isin(np.arange(len(predicted)), bins).astype(np.float64)
        if risk := observed(chosen):
            mean = histogram.sum(chosen * predicted) / histogram.sum(chosen)
            at = rounded(np.clip(mean.value, predicted[bins[0]], predicted[bins[-1]]))
            curve.append(CurvePoint(predicted=at, **dict(histogram.measure(risk))))
    ratio: Measure = histogram.measure(overall / expected, within=(0, math.inf))
    return Calibration(curve=tuple(curve), **dict(ratio))
