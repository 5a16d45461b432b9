"""Quality on the holdout, from counts that can be noised and summed.

A silo turns one row of each person into counts. The coordinator turns the total into figures, each
with a margin of two standard deviations of the noise.

For regression, a row counts as partly wrong, in proportion to its error. The same counts then give
the mean absolute error.
"""

import math

import numpy as np
from numpy.typing import NDArray

from rescind_learning.data.persons import Examples
from rescind_learning.labels.base import Figure, LabelKind

Counts = NDArray[np.float64]


def score_bins(*, classes: int, persons: float, noise: float) -> int:
    """Return the number of score bins for AUROC, or 0 unless there are two classes.

    More bins keep more of the scores' order, but add more noise.
    """
    if classes != 2:
        return 0
    return min(1024, max(8, round(1.5 * math.sqrt(persons / noise)))) if noise else 1024


def quality_tally(label: LabelKind, outputs: Counts, batch: Examples, bins: int) -> Counts:
    """Count right and wrong answers and, given bins, the scores of each of two classes."""
    counts: Counts = _right_and_wrong(label, outputs, batch).sum(axis=0)
    if not bins:
        return counts
    # The sigmoid of half the log-odds spreads out the confident scores, where a rare class's lie.
    scores = (1 + np.tanh((outputs[:, 1] - outputs[:, 0]) / 4)) / 2
    cells = batch.labels * bins + np.minimum((scores * bins).astype(np.int64), bins - 1)
    return np.concatenate([counts, np.bincount(cells, minlength=2 * bins)])


def quality_sensitivity(bins: int) -> float:
    """Return the L2 norm of one person's counts in `quality_tally`."""
    return math.sqrt(2) if bins else 1.0


def quality_length(bins: int) -> int:
    return 2 + 2 * bins


def quality(total: Counts, noise: float) -> tuple[Figure | None, Figure | None]:
    """Return accuracy and AUROC. `noise` is the noise multiplier of the whole sum."""
    if len(total) == 2:
        return _accuracy(total, noise), None
    noise *= math.sqrt(2)
    return _accuracy(total[:2], noise), _auroc(total[2:].reshape(2, -1), noise)


CHECK_LENGTH = 8


def check_tally(label: LabelKind, before: Counts, after: Counts, batch: Examples) -> Counts:
    """Count rows by three things: forgotten or not, wrong before unlearning, and wrong after it.

    With one joint count, the two accuracies share much of their noise, so their difference has
    less. One person's counts have an L2 norm of at most 1.
    """
    answers = _right_and_wrong(label, before, batch), _right_and_wrong(label, after, batch)
    joint = np.einsum("rf,rb,ra->fba", np.eye(2)[batch.forget.astype(np.intp)], *answers)
    return np.asarray(joint).ravel()


def check(total: Counts, noise: float) -> list[Figure | None]:
    """Return four accuracies: retained before and after, then forgotten before and after."""
    return [
        _accuracy(joint.sum(axis=other), noise * math.sqrt(2))
        for joint in total.reshape(2, 2, 2)
        for other in (1, 0)
    ]


def _right_and_wrong(label: LabelKind, outputs: Counts, batch: Examples) -> Counts:
    """Return how right and how wrong each row is, as a pair that adds up to 1."""
    wrong = label.wrongness(outputs, batch.labels)
    return np.column_stack([1 - wrong, wrong])


def _accuracy(pair: Counts, deviation: float) -> Figure | None:
    persons = float(pair.sum())
    if persons <= 2 * math.sqrt(2) * deviation:
        return None
    value = min(1.0, max(0.0, float(pair[0]) / persons))
    return Figure(value, 2 * deviation * math.hypot(value, 1 - value) / persons)


def _auroc(histogram: Counts, deviation: float) -> Figure | None:
    # Bins past the last that stands out of the noise would add only noise.
    occupied = np.flatnonzero(histogram.sum(axis=0) > 2 * math.sqrt(2) * deviation)
    if not len(occupied):
        return None
    kept = histogram[:, max(0, occupied[0] - 1) : occupied[-1] + 2]
    sizes = kept.sum(axis=1)
    if sizes.min() <= 2 * deviation * math.sqrt(kept.shape[1]):
        return None
    negative, positive = kept / sizes[:, None]
    negatives_below = negative.cumsum() - negative / 2
    positives_above = 1 - positive.cumsum() + positive / 2
    value = float(positive @ negatives_below)
    slopes = np.concatenate(
        [(positives_above - value) / sizes[0], (negatives_below - value) / sizes[1]]
    )
    return Figure(min(1.0, max(0.0, value)), 2 * deviation * float(np.linalg.norm(slopes)))
