"""A linear model with a ridge penalty, whose strength cross-validation chooses.

On a table it is additive: each number also gets a piecewise-linear curve.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

from rescind_learning.local.cohort import Matrix
from rescind_learning.local.learner import Fitted, Problem
from rescind_learning.local.objective import Objective

_KNOTS, _MOST_STEPS = 8, 100
_PENALTIES = 256 / 4.0 ** np.arange(9)
_INTERCEPT_PENALTY = 0.1
_LEAST_GAIN = 1e-3  # Of the loss.

Design = Any
"""A matrix with a line for each row, dense or sparse."""


def fit(problem: Problem, is_category: NDArray[np.bool_] | None) -> Fitted:
    objective, targets, features = problem.objective, problem.targets, problem.features
    expand = _centring(features) if is_category is None else _additive(features, is_category)
    design, checked = expand(features), problem.validated
    turns = [
        (design[np.flatnonzero(~out)], targets[~out], out, design[np.flatnonzero(out)])
        for out in (problem.folds == turn for turn in range(problem.turns))
    ]
    weights = np.zeros(len(objective.constant) + design.shape[1] * len(objective.basis))
    each, left_out = [weights] * len(turns), np.zeros((len(targets), len(objective.constant)))
    least_loss, chosen, out_of_fold = np.inf, _PENALTIES[0], left_out[checked]
    for penalty in _PENALTIES:  # Each fit starts from the one before.
        for turn, (training, wanted, out, validation) in enumerate(turns):
            each[turn] = _solve(objective, training, wanted, penalty, each[turn])
            left_out[out] = _outputs(objective, validation, each[turn])
        loss = objective.losses(left_out[checked], targets[checked]).mean()
        gained = loss < least_loss * (1 - _LEAST_GAIN)
        if loss < least_loss:
            least_loss, chosen, out_of_fold, weights = loss, penalty, left_out[checked], each[0]
        if not gained:
            break
    weights = _solve(objective, design, targets, chosen, weights)
    return Fitted(
        outputs=lambda features: _outputs(objective, expand(features), weights),
        out_of_fold=out_of_fold,
        weights=(weights,),
    )


def _outputs(objective: Objective, design: Design, weights: Matrix) -> Matrix:
    """The weights are an intercept for each output, and then each column's for each score."""
    intercepts, slopes = np.split(weights, [len(objective.constant)])
    scores = design @ slopes.reshape(-1, len(objective.basis)).astype(design.dtype)
    return np.asarray(objective.constant + intercepts + scores @ objective.basis)


def _solve(
    objective: Objective, design: Design, targets: Matrix, penalty: float, start: Matrix
) -> Matrix:
    penalties, transposed = np.full(len(start), penalty), design.T
    penalties[: len(objective.constant)] = _INTERCEPT_PENALTY

    def loss(weights: Matrix) -> tuple[float, Matrix]:
        outputs = _outputs(objective, design, weights)
        first, _ = objective.derivatives(outputs, targets)
        slopes = transposed @ (first @ objective.basis.T).astype(design.dtype)
        total = objective.losses(outputs, targets).sum() + penalties @ np.square(weights) / 2
        return total, np.append(first.sum(axis=0), slopes) + penalties * weights

    limits = {"maxiter": _MOST_STEPS, "ftol": 1e-5}
    return np.asarray(optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=limits).x)


def _centring(features: Matrix) -> Callable[[Matrix], Design]:
    """Return the function that standardises an embedding, to a length of about 8."""
    centre, spread = features.mean(axis=0), features.std(axis=0)
    gain = 8 / len(centre) ** 0.5 / (spread + 0.1 * spread.mean() + 1e-12)
    return lambda rows: ((rows - centre) * gain).astype(np.float32)


def _additive(features: Matrix, is_category: NDArray[np.bool_]) -> Callable[[Matrix], Design]:
    """Return the function that gives a table's columns: one-hot categories, and curves."""
    columns = [
        (_one_hot if category else _curve)(column[~np.isnan(column)])
        for column, category in zip(features.T, is_category, strict=True)
    ]

    def expand(rows: Matrix) -> Design:
        places, values, width = [], [], 0
        for cells, (own_width, encode) in zip(rows.T, columns, strict=True):
            is_blank = np.isnan(cells)
            for own, value in encode(np.nan_to_num(cells)):
                places.append(width + own)
                values.append(value * ~is_blank)
            places.append(np.full(len(rows), width + own_width))
            values.append(is_blank)
            width += own_width + 1
        starts = np.arange(len(rows) + 1) * len(places)
        entries = np.column_stack(values).ravel(), np.column_stack(places).ravel(), starts
        design = sparse.csr_array(entries, shape=(len(rows), width), dtype=np.float64)
        design.eliminate_zeros()
        return design

    return expand


_Column = tuple[int, Callable[[Matrix], list[tuple[Matrix, Matrix]]]]
"""How many columns a feature takes, and what gives the places and values of its cells in them."""


def _one_hot(seen: Matrix) -> _Column:
    known = np.unique(seen)
    return len(known), lambda cells: [(np.searchsorted(known, cells), np.isin(cells, known))]


def _curve(seen: Matrix) -> _Column:
    """A straight line, and a bend at each knot. The penalty keeps the bends small."""
    knots = np.unique(np.quantile(seen, np.linspace(0, 1, _KNOTS))) if len(seen) else seen
    if len(knots) < 2:
        return 0, lambda cells: []
    centre, spread = seen.mean(), seen.std()

    def encode(cells: Matrix) -> list[tuple[Matrix, Matrix]]:
        along = np.interp(cells, knots, np.arange(len(knots)))
        below = np.minimum(along.astype(np.intp), len(knots) - 2)
        line = (cells.clip(knots[0], knots[-1]) - centre) / spread
        straight = np.full(len(cells), len(knots))
        return [(below, 1 - (along - below)), (below + 1, along - below), (straight, line)]

    return len(knots) + 1, encode
