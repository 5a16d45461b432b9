"""The figures for a label with two classes, and for one with more."""

import math
from collections.abc import Sequence

import numpy as np

from rescind_core.quality import Binning, Calibration, Decision, Figures, Measure, OperatingPoint
from rescind_learning.analytics.evaluation.histogram import (
    Cells,
    Grid,
    Histogram,
    Statistic,
)
from rescind_learning.analytics.evaluation.metrics import (
    Metrics,
    calibration,
    sigmoid,
    with_the_lost,
)
from rescind_learning.histograms import Vector
from rescind_learning.labels.base import Labels

_MOST_THRESHOLDS = 33


class TwoClasses(Metrics):
    """Counts each class by its score: the log-odds of the second class, which is the positive."""

    def __init__(self, binning: Binning) -> None:
        super().__init__(binning)
        self.grids = [Grid(outcomes=2, bins=self.bins)]

    def scores(self, outputs: Vector) -> Vector:
        return outputs[:, 1] - outputs[:, 0]

    def cells(self, outputs: Vector, labels: Labels) -> list[Cells]:
        return [self.grids[0].cells(outcomes=labels, bins=self.bins_of(outputs))]

    def figures(self, histograms: Sequence[Histogram], decision: Decision) -> Figures:
        (counts,) = histograms
        cut = decision.cut
        flagged, everyone = self.above(cut), counts.sum()
        right = counts.of(1, flagged) + counts.of(0, 1 - flagged)
        commoner = max(counts.of(0).value, counts.of(1).value) / max(everyone.value, 1)
        both = counts.is_clear(counts.of(0)) and counts.is_clear(counts.of(1))
        edges = self.edges[:: math.ceil(len(self.edges) / _MOST_THRESHOLDS)]
        points = [self.operating_point(counts, edge, decision) for edge in edges]
        return with_the_lost(
            count=counts.count(),
            accuracy=counts.share(right, everyone, commoner),
            auroc=auroc(counts),
            average_precision=_average_precision(counts) if both else None,
            calibration=_calibration(
                counts, sigmoid(decision.slope * self.centres + decision.intercept)
            ),
            operating_point=self.operating_point(counts, cut, decision),
            thresholds=[point for point in points if point.recall or point.precision],
        )

    def above(self, score: float) -> Vector:
        """Return the share of each bin's rows that score above this. The end bins taper off."""
        first, last = self.edges[0], self.edges[-1]
        lowest = 1 - math.exp(min(0, score - first) / max(1e-6, first - self.centres[0]))
        highest = math.exp(min(0, last - score) / max(1e-6, self.centres[-1] - last))
        inner = np.clip((self.edges[1:] - score) / np.diff(self.edges), 0, 1)
        return np.array([lowest, *inner, highest])

    def operating_point(
        self, counts: Histogram, score: float, decision: Decision
    ) -> OperatingPoint:
        """Return recall and precision, each beside that of flagging as many rows at random."""
        above, everyone = self.above(score), max(counts.sum().value, 1)
        found, flagged, positives = counts.of(1, above), counts.sum(above), counts.of(1)
        # Beyond the last edge, the histogram does not show how the precision goes on.
        is_known = score <= self.centres[-1]
        threshold = sigmoid(np.array(decision.slope * score + decision.intercept))
        return OperatingPoint(
            threshold=float(f"{threshold:.6g}"),
            recall=counts.share(found, positives, flagged.value / everyone),
            precision=counts.share(found, flagged, positives.value / everyone)
            if is_known
            else None,
        )


class SeveralClasses(Metrics):
    """Counts right and wrong answers by the model's confidence in them, and by true class."""

    def __init__(self, binning: Binning, names: Sequence[str]) -> None:
        super().__init__(binning)
        self._names = names
        self.grids = [
            Grid(outcomes=2, bins=self.bins, share=0.5),
            Grid(outcomes=2 * len(names), share=0.5),
        ]

    def scores(self, outputs: Vector) -> Vector:
        ordered = np.sort(outputs, axis=1)
        return np.asarray(ordered[:, -1] - np.logaddexp.reduce(ordered[:, :-1], axis=1))

    def cells(self, outputs: Vector, labels: Labels) -> list[Cells]:
        right = outputs.argmax(axis=1) == labels
        return [
            self.grids[0].cells(outcomes=right, bins=self.bins_of(outputs)),
            self.grids[1].cells(outcomes=2 * labels + right),
        ]

    def figures(self, histograms: Sequence[Histogram], decision: Decision) -> Figures:
        by_confidence, by_class = histograms
        everyone, recall = by_confidence.sum(), dict[str, Measure | None]()
        for number, name in enumerate(self._names):
            right = by_class.of(2 * number + 1)
            recall[name] = by_class.share(
                right, right + by_class.of(2 * number), 1 / len(self._names)
            )
        sizes = by_class.counts.reshape(-1, 2).sum(axis=1)
        # The largest of many noised counts is too large, by about this much.
        luck = math.sqrt(2 * by_class.variance * math.log(np.sum(sizes > sizes.max() / 2) or 1))
        commonest = max(1 / len(sizes), (sizes.max() - luck) / max(everyone.value, 1))
        return with_the_lost(
            count=by_confidence.count(),
            accuracy=by_confidence.share(by_confidence.of(1), everyone, commonest),
            calibration=_calibration(by_confidence, sigmoid(self.centres)),
            recall=recall,
        )


def auroc(counts: Histogram) -> Measure | None:
    """Return the chance that a positive row scores above a negative one. A shared bin is a tie."""
    negatives, positives = counts.of(0), counts.of(1)
    if not (counts.is_clear(negatives) and counts.is_clear(positives)):
        return None
    negative, positive = counts.counts[:, 0]
    slopes = np.array([_at_or_above(positive), negatives.value - _at_or_above(negative)])
    ordered = Statistic(float(slopes[1] @ positive), slopes[:, None])
    return counts.measure(ordered / (negatives * positives), 0.5)


def _at_or_above(counts: Vector) -> Vector:
    """Return the count above the middle of each bin."""
    return np.asarray(counts[::-1].cumsum()[::-1] - counts / 2)


def _average_precision(counts: Histogram) -> Measure:
    """Return the mean, over the positive rows, of the precision at each one's score."""
    bins, positives = np.arange(counts.grid.bins), counts.of(1)
    total, precision, lowest_hidden = counts.sum(0), positives / counts.sum(), len(bins)
    for place in range(len(bins)):
        above = (bins > place) + (bins == place) / 2
        # From where the noise hides how many rows are flagged, the last known precision stands in.
        if counts.variance and not counts.is_clear(counts.sum(above)):
            lowest_hidden = min(lowest_hidden, place)
        if place < lowest_hidden and counts.sum(above).value > 0:
            precision = counts.of(1, above) / counts.sum(above)
        total += counts.of(1, bins == place) * precision
    hidden = max(0, counts.of(1, bins >= lowest_hidden).value) / positives.value
    doubt = hidden * (1 - min(1, precision.value)) / 2
    return counts.measure(total / positives, (positives / counts.sum()).value, doubt=doubt)


def _calibration(counts: Histogram, predicted: Vector) -> Calibration | None:
    def observed(bins: Vector) -> Statistic | None:
        rows = counts.sum(bins)
        return counts.of(1, bins) / rows if counts.is_clear(rows) else None

    return calibration(counts, predicted, observed)
