"""A model's figure of quality on a cohort, and intervals for it and for differences.

Every figure counts rows. Its variance is the sum of each person's squared influence on it, so the
rows of one person do not pass for independent (Obuchowski, 1997).
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, assert_never

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from rescind_core.schema import Document
from rescind_learning.labels import label_kind
from rescind_learning.labels.base import Labels
from rescind_learning.local.cohort import Cohort, Matrix
from rescind_learning.spec.data_spec import Data

CONFIDENCE = 0.95
Metric = Literal["auroc", "accuracy", "error", "c_index"]


class Interval(Document):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    value: float
    influences: Matrix
    """How far each person moves the value. They add up to zero."""

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.influences - other.influences)

    @property
    def variance(self) -> float:
        persons = len(self.influences)
        return float(np.square(self.influences).sum()) * persons / (persons - 1)

    def interval(self) -> Interval:
        """Return Student's interval. It is wider if a few persons decide the value."""
        squares, margin = np.square(self.influences), 0.0
        if squares.any():
            deciding = 2 / np.square(squares / squares.sum()).sum()
            margin = stdtrit(deciding, (1 + CONFIDENCE) / 2) * math.sqrt(self.variance)
        return Interval(value=self.value, low=self.value - margin, high=self.value + margin)

    def share_interval(self, persons: int) -> Interval:
        """Return Wilson's interval for a value in [0, 1], which has a width even at 0 and 1.

        `persons` is the sample's size to go by where the value shows no variance.
        """
        value, z = self.value, NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
        size = value * (1 - value) / self.variance if self.variance > 1e-18 else persons
        centre = (value + z * z / (2 * size)) / (1 + z * z / size)
        margin = (
            z * math.sqrt(value * (1 - value) / size + (z / size) ** 2 / 4) / (1 + z * z / size)
        )
        return Interval(value=value, low=max(0, centre - margin), high=min(1, centre + margin))


def metric_of(data: Data) -> Metric:
    match kind := data.label.kind:
        case "classes":
            return "auroc" if len(data.label.classes) == 2 else "accuracy"
        case "number":
            return "error"
        case "survival":
            return "c_index"
        case _:
            assert_never(kind)


def informative_persons(metric: Metric, cohort: Cohort) -> int:
    """Return how many persons limit the figure: those of the rarer class, or with an event."""
    labels = cohort.labels
    if metric == "auroc":
        return min(cohort.only(labels == one).persons for one in (0, 1))
    if metric == "c_index":
        is_outlived = _endings(labels) < _endings(labels).max(initial=0)
        return cohort.only((labels[:, 1] == 1) & is_outlived).persons
    return cohort.persons


def trivial_answers(data: Data, training: Labels, rows: int) -> Matrix:
    """Return the answers of a model without inputs: the commonest class, or the median."""
    label = label_kind(data)
    outputs = np.zeros(label.outputs)
    if label.has_classes:
        outputs[np.bincount(training).argmax()] = 1
    elif not label.time_steps:
        outputs[0] = np.median(training)
    return label.answers(np.tile(outputs, (rows, 1)), np)


def estimate(data: Data, answers: Matrix, cohort: Cohort) -> Estimate:
    labels = cohort.labels
    match metric := metric_of(data):
        case "auroc":  # It is the concordance where the second class has an event, and ends first.
            odds = np.log(np.maximum(answers, np.finfo(np.float64).tiny)) @ [-1, 1]
            value, influences = _concordance(odds, 1 - labels, labels == 1)
        case "c_index":
            value, influences = _concordance(answers[:, 0], _endings(labels), labels[:, 1] == 1)
        case "accuracy":
            value, influences = _mean(answers.argmax(axis=1) == labels)
        case "error":
            truth = label_kind(data).answers(labels[:, None].astype(np.float64), np)
            value, influences = _mean(np.abs(answers - truth)[:, 0])
        case _:
            assert_never(metric)
    return Estimate(value, np.bincount(cohort.owners, influences))


def _mean(values: Matrix) -> tuple[float, Matrix]:
    return float(values.mean()), (values - values.mean()) / len(values)


def _endings(labels: Labels) -> NDArray[np.intp]:
    """Return the order in which follow-ups end. At one time, events come before the others."""
    return _ranks(2 * _ranks(labels[:, 0]) + (labels[:, 1] == 0))


def _concordance(
    risks: Matrix, endings: NDArray[np.intp], events: NDArray[np.bool_]
) -> tuple[float, Matrix]:
    """Return Harrell's C, and each row's influence. A pair counts if the first ends in an event."""
    ranks = _ranks(risks)
    as_first = events * _later(ranks, endings, np.ones_like(events))
    as_second = _later(ranks.max() - ranks, endings.max() - endings, events)
    right, pairs = as_first + as_second
    value = float(right.sum() / pairs.sum())
    return value, 2 * (right - value * pairs) / pairs.sum()


def _later(ranks: NDArray[np.intp], endings: NDArray[np.intp], among: NDArray[np.bool_]) -> Matrix:
    """Count for each row the later rows `among` these: those of a lower rank, and all.

    An equal rank counts half. Each pair is counted at the highest bit in which its endings differ.
    """
    counts, span = np.zeros((2, len(ranks))), ranks.max() + 1
    for bit in range(int(endings.max()).bit_length()):
        group, is_late = (endings >> (bit + 1)) * span, (endings >> bit) & 1 == 1
        late, own = np.sort((group + ranks)[is_late & among]), group[~is_late]
        start, end = np.searchsorted(late, own), np.searchsorted(late, own + span)
        below, up_to = (np.searchsorted(late, own + ranks[~is_late] + one) for one in (0, 1))
        counts[:, ~is_late] += (below + up_to) / 2 - start, end - start
    return counts


def _ranks(values: Matrix) -> NDArray[np.intp]:
    return np.unique(values, return_inverse=True)[1]
