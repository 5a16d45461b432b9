"""Gradient-boosted trees on binned features (Friedman, 2001), with Newton steps in the leaves.

Each turn of the cross-validation grows its own trees. All stop together, where the rows that they
left out fit best, and the model is their average.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rescind_learning.local.cohort import Matrix
from rescind_learning.local.learner import Fitted, Problem

_BINS, _DEPTH = 48, 5
_RATE, _RIDGE = 0.1, 5.0
_ROW_SHARE, _FEATURE_SHARE = 0.7, 0.5  # For one tree.
_MOST_VALUES = 20_000  # Rows times scores, for one tree.
_LEAST_ROWS = 2000
_MOST_TREES, _PATIENCE = 400, 15
_LEAST_GAIN = 1e-5  # In the mean loss.


class _Bins:
    """Numbers each cell by its quantile or its category. 0 is a blank, or a rare category."""

    def __init__(self, features: Matrix, is_category: NDArray[np.bool_]) -> None:
        self.is_category = is_category
        self.edges = [
            _commonest(column) if category else _quantiles(column)
            for column, category in zip(features.T, is_category, strict=True)
        ]

    def of(self, features: Matrix) -> NDArray[np.uint8]:
        bins = np.zeros(features.shape, np.uint8)
        for place, (column, edges) in enumerate(zip(features.T, self.edges, strict=True)):
            is_known = np.isin(column, edges) if self.is_category[place] else ~np.isnan(column)
            bins[:, place] = is_known * (1 + np.searchsorted(edges, column))
        return bins


def _commonest(column: Matrix) -> Matrix:
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    return np.sort(values[np.argsort(-counts, kind="stable")[: _BINS - 1]])


def _quantiles(column: Matrix) -> Matrix:
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(values) < _BINS:
        return values[:-1]
    levels = np.linspace(0, counts.sum(), _BINS)[1:-1]
    return np.unique(values[np.searchsorted(counts.cumsum(), levels)])


@dataclass(frozen=True)
class _Tree:
    """A full tree. The root is node 1, and the children of node n are 2n and 2n + 1."""

    feature: NDArray[np.intp]
    goes_right: NDArray[np.bool_]
    """By node and bin."""
    values: Matrix
    """By node and score. Only the leaves have any."""

    def descend(self, bins: NDArray[np.uint8], nodes: NDArray[np.intp]) -> NDArray[np.intp]:
        own = bins.take(np.arange(0, bins.size, bins.shape[1]) + self.feature.take(nodes))
        return 2 * nodes + self.goes_right.take(nodes * _BINS + own)

    def scores(self, bins: NDArray[np.uint8]) -> Matrix:
        nodes = np.ones(len(bins), np.intp)
        for _ in range(_DEPTH):
            nodes = self.descend(bins, nodes)
        return self.values.take(nodes, axis=0)


def fit(problem: Problem, is_category: NDArray[np.bool_]) -> Fitted:
    objective, targets, turns = problem.objective, problem.targets, range(problem.turns)
    basis, binning = objective.basis, _Bins(problem.features, is_category)
    bins, random = binning.of(problem.features), np.random.default_rng(0)
    scores = np.zeros((len(turns), len(bins), len(basis)))
    training = [np.flatnonzero(problem.folds != turn) for turn in turns]
    checked, columns = problem.validated, bins.shape[1]
    most_rows = max(_LEAST_ROWS, _MOST_VALUES // len(basis))

    trees: list[_Tree] = []
    least_loss, kept, out_of_fold = np.inf, 0, np.empty(0)
    while True:
        left_out = objective.constant + scores[problem.folds[checked], checked] @ basis
        if (loss := objective.losses(left_out, targets[checked]).mean()) < least_loss - _LEAST_GAIN:
            least_loss, kept, out_of_fold = loss, len(trees), left_out
        if len(trees) >= min(kept + _PATIENCE * len(turns), _MOST_TREES * len(turns)):
            break
        for own, rows in zip(scores, training, strict=True):
            count = min(most_rows, round(_ROW_SHARE * len(rows)))
            rows = random.choice(rows, count, replace=False, shuffle=False)
            first, second = objective.derivatives(
                objective.constant + own[rows] @ basis, targets[rows]
            )
            tried = random.permutation(columns)[: max(4, round(_FEATURE_SHARE * columns))]
            trees.append(_grow(bins[rows], first @ basis.T, second @ basis.T, tried, is_category))
            own += trees[-1].scores(bins)
    del trees[kept:]

    def outputs(features: Matrix) -> Matrix:
        bins, total = binning.of(features), np.zeros((len(features), len(basis)))
        for tree in trees:
            total += tree.scores(bins)
        return np.asarray(objective.constant + total @ basis / len(turns))

    learnt = (part for tree in trees for part in (tree.feature, tree.goes_right, tree.values))
    return Fitted(outputs=outputs, out_of_fold=out_of_fold, weights=(*binning.edges, *learnt))


def _grow(
    bins: NDArray[np.uint8],
    first: Matrix,
    second: Matrix,
    tried: NDArray[np.intp],
    is_category: NDArray[np.bool_],
) -> _Tree:
    """Grow a tree level by level. A split parts off one category, or the bins up to one."""
    inner, every_bin = 2**_DEPTH, np.arange(_BINS)
    tree = _Tree(
        np.zeros(inner, np.intp),
        np.zeros((inner, _BINS), np.bool_),
        np.zeros((2 * inner, first.shape[1])),
    )
    # The scores share one curvature while splits are sought, which halves the work for many.
    sums = np.vstack([first.T, second.mean(axis=1)])
    repeated, width = np.tile(sums, len(tried)), len(tried) * _BINS
    cells = bins.T[tried] + _BINS * np.arange(len(tried))[:, None]
    nodes = np.ones(len(bins), np.intp)
    for count in 2 ** np.arange(_DEPTH):
        places = (cells + (nodes - count) * width).ravel()
        histogram = np.stack([np.bincount(places, one, count * width) for one in repeated])
        histogram = histogram.reshape(len(sums), count, len(tried), _BINS)
        up_to = histogram.cumsum(axis=3)
        left, whole = np.where(is_category[tried, None], histogram, up_to), up_to[..., -1:]
        gains = (_worth(left) + _worth(whole - left) - _worth(whole)).reshape(count, -1)
        place, bin = np.divmod(gains.argmax(axis=1), _BINS)
        feature, bin = tried[place], bin[:, None]
        right = np.where(is_category[feature, None], every_bin != bin, every_bin > bin)
        tree.feature[count : 2 * count] = feature
        tree.goes_right[count : 2 * count] = right & (gains.max(axis=1, keepdims=True) > 1e-9)
        nodes = tree.descend(bins, nodes)
    for score, (slope, curve) in enumerate(zip(first.T, second.T, strict=True)):
        slopes, curves = (np.bincount(nodes, one, 2 * inner) for one in (slope, curve))
        tree.values[:, score] = -_RATE * slopes / (curves + _RIDGE)
    return tree


def _worth(sums: Matrix) -> Matrix:
    """Return twice the fall in loss that a leaf with these sums of derivatives would give."""
    return np.asarray(np.square(sums[:-1]).sum(axis=0) / (sums[-1] + _RIDGE))
