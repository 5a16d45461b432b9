"""A membership test: does a model fit some persons unlike persons whom it never saw?

A person's score is the likelihood that the model gives their labels, minus that of a reference
model which saw neither them nor the holdout (Watson et al., 2022). Without the reference, an
outlier would look badly fitted by any model that had forgotten them. The persons' mean score is
then compared with that of random groups from them and the holdout: a permutation test, which holds
its level for persons who are like the holdout's.
"""

import math
from typing import Literal

import numpy as np

from rescind_core.schema import Document, Hex32
from rescind_learning.local.cohort import Cohort, Matrix
from rescind_learning.local.site_models import Answers, OwnModel

FALSE_ALARMS = 0.05
"""The most often that it flags persons whom the model never saw, in both directions together."""

_PERMUTATIONS = 1999
_LEAST_EFFECT = 0.1
"""One person's score must be this far from the holdout's mean, and that of n persons 1/√n of it.

Where both models are nearly sure of everyone, an outlier's score is the most extreme by a hair.
"""

Fit = Literal["too good", "too bad", "ordinary"]
Verdict = Literal["passed", "failed", "inconclusive"]


class Finding(Document):
    """The test's result for one model. It has no value of any single row."""

    weights: Hex32
    fit: Fit
    p_value: float
    """Two-sided, and rounded up to three decimals."""


class MembershipTest:
    def __init__(self, reference: OwnModel, tested: Cohort, holdout: Cohort) -> None:
        self._objective, self._cohorts = reference.objective, (tested, holdout)
        self._usual = [
            self._likelihoods(reference.answers(cohort.through(reference.features.of)), cohort)
            for cohort in self._cohorts
        ]

    def run(self, model: Answers, weights: str) -> Finding:
        tested, holdout = (
            self._likelihoods(cohort.through(model), cohort) - usual
            for cohort, usual in zip(self._cohorts, self._usual, strict=True)
        )
        fit, p_value = compare_scores(tested, holdout)
        return Finding(weights=weights, fit=fit, p_value=math.ceil(1000 * p_value) / 1000)

    def _likelihoods(self, answers: Matrix, cohort: Cohort) -> Matrix:
        """Return each person's mean likelihood. A row on which the model fails has none."""
        objective = self._objective
        losses = objective.losses(objective.outputs_of(answers), objective.targets(cohort.labels))
        return cohort.person_means(np.nan_to_num(np.exp(-losses)))


def compare_scores(tested: Matrix, holdout: Matrix) -> tuple[Fit, float]:
    """Return whether some persons' scores are unlike the holdout's, and the two-sided p-value."""
    pooled, count = np.append(tested, holdout), len(tested)
    if count == 1:
        others = holdout
    else:
        random = np.random.default_rng(0)
        draws = (random.choice(pooled, count, replace=False) for _ in range(_PERMUTATIONS))
        others = np.array([draw.mean() for draw in draws])
    beyond = others - tested.mean()
    as_extreme = min((beyond >= -1e-12).sum(), (beyond <= 1e-12).sum())
    p_value = min(1.0, float(2 * (1 + as_extreme) / (1 + len(others))))
    effect = tested.mean() - holdout.mean()
    if p_value > FALSE_ALARMS or abs(effect) < _LEAST_EFFECT / math.sqrt(count):
        return "ordinary", p_value
    return "too good" if effect > 0 else "too bad", p_value


def can_flag(tested: int, holdout: int) -> bool:
    """Return whether any scores of so many persons could be flagged."""
    return 2 / math.comb(tested + holdout, tested) <= FALSE_ALARMS if tested else False


def verdict(before: Fit | None, after: Fit) -> tuple[Verdict, str]:
    """Return what the two fits say of an erasure, and why. `before` is None if it is unknown."""
    if after == "too good":
        return "failed", "The model fits them better than persons whom it never saw."
    if after == "too bad" and before != "too bad":
        return (
            "failed",
            "The model fits them worse than persons whom it never saw. That marks them.",
        )
    if before == "too good":
        return (
            "passed",
            "The test flagged the model before the erasure, and does not flag this one.",
        )
    if before is None:
        return "inconclusive", "The model before the erasure was not tested, and it is destroyed."
    if before == "too bad":
        return "inconclusive", "Even the model that learnt from them fitted them unusually badly."
    return "inconclusive", (
        "The test could not flag the model before the erasure either. That is usual with "
        "differential privacy, and for a few ordinary persons."
    )
