"""A weighted sum of several models' outputs (Wolpert, 1992).

The weights are fitted to outputs for rows that the models have not learnt by heart. A prior holds
them near a given mix, so that a few rows cannot pull them far.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from rescind_learning.local.cohort import Matrix
from rescind_learning.local.objective import Objective

_SPREADS, _INTERCEPT_SPREAD = (0.1, 1.0), 1.0  # The standard deviations of the priors.
_CLEAR_GAIN = 6.0  # In log-likelihood. Chance gives it to three weights once in about 140 fits.


@dataclass(frozen=True)
class Stack:
    objective: Objective
    weights: Matrix
    """One for each model, and none below zero."""
    intercepts: Matrix

    def outputs(self, members: Sequence[Matrix]) -> Matrix:
        constant = self.objective.constant
        parts = (
            weight * (one - constant) for weight, one in zip(self.weights, members, strict=True)
        )
        return np.asarray(constant + self.intercepts + sum(parts))


def fit(objective: Objective, members: Sequence[Matrix], targets: Matrix, prior: Matrix) -> Stack:
    """Return weights close to `prior`, unless the rows speak clearly against it."""
    near, far = (_solve(objective, members, targets, prior, spread) for spread in _SPREADS)
    held, free = (objective.losses(one.outputs(members), targets) for one in (near, far))
    return far if (held - free).sum() > _CLEAR_GAIN * objective.dispersion(free) else near


def _solve(
    objective: Objective, members: Sequence[Matrix], targets: Matrix, prior: Matrix, spread: float
) -> Stack:
    count, outputs = len(prior), len(objective.constant)
    centre = np.append(prior, np.zeros(outputs))
    precision = np.repeat([spread**-2, _INTERCEPT_SPREAD**-2], [count, outputs])

    def loss(values: Matrix) -> tuple[float, Matrix]:
        mixed = Stack(objective, values[:count], values[count:]).outputs(members)
        first, away = objective.derivatives(mixed, targets)[0], values - centre
        slopes = [(first * (one - objective.constant)).sum() for one in members]
        total = objective.losses(mixed, targets).sum() + precision @ np.square(away) / 2
        return total, np.append(slopes, first.sum(axis=0)) + precision * away

    bounds = [(0, None)] * count + [(None, None)] * outputs
    found = optimize.minimize(loss, centre, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Stack(objective, found[:count], found[count:])
