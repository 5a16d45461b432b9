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

Fit = Literal["too good", "too bad", "ordinary"]
Verdict = Literal["passed", "failed", "inconclusive"]


class Finding(Document):
    """The test's result for one model. It has no value of any single row."""

    weights: Hex32
    fit: Fit
    p_value: float
    """Two-sided, and rounded up to three decimals. A flag also needs `least_effect`."""


class MembershipTest:
    def __init__(self, reference: OwnModel, holdout: Cohort) -> None:
        self._reference, self._objective, self._holdout = reference, reference.objective, holdout
        problem = reference.problem
        outputs = reference.stack.outputs([one.out_of_fold for one in reference.learners])
        usual_losses = self._objective.losses(outputs, problem.targets[problem.validated])
        self._dispersion = self._objective.dispersion(usual_losses)
        self._usual = self._under_the_reference(holdout)
        self._holdout_scores: dict[str, Matrix] = {}  # By the weights' digest.

    def run(self, tested: Cohort, model: Answers, weights: str) -> Finding:
        if weights not in self._holdout_scores:
            found = self._likelihoods(self._holdout.through(model), self._holdout)
            self._holdout_scores[weights] = found - self._usual
        usual = self._under_the_reference(tested)
        scores = self._likelihoods(tested.through(model), tested) - usual
        fit, p_value = compare_scores(scores, self._holdout_scores[weights], least_effect(usual))
        return Finding(weights=weights, fit=fit, p_value=math.ceil(1000 * p_value) / 1000)

    def _under_the_reference(self, cohort: Cohort) -> Matrix:
        reference = self._reference
        return self._likelihoods(reference.answers(cohort.through(reference.features.of)), cohort)

    def _likelihoods(self, answers: Matrix, cohort: Cohort) -> Matrix:
        """Return each person's mean likelihood. A row on which the model fails has none."""
        objective = self._objective
        losses = objective.losses(objective.outputs_of(answers), objective.targets(cohort.labels))
        return cohort.person_means(np.nan_to_num(np.exp(-losses / self._dispersion)))


def least_effect(likelihoods: Matrix) -> float:
    """Return how far the mean score must be from the holdout's, given the reference's likelihoods.

    An unusual person can have the most extreme score under a model that never saw them: by a hair
    where both models are sure, and widely where the reference is in doubt.
    """
    allowances = 0.1 + np.sqrt(np.maximum(0, likelihoods * (1 - likelihoods)))
    return float(np.linalg.norm(allowances)) / len(allowances)


def compare_scores(tested: Matrix, holdout: Matrix, least: float) -> tuple[Fit, float]:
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
    if p_value > FALSE_ALARMS or abs(effect) < least:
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
