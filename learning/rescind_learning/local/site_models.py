"""The model that a site would get alone, and the federated model personalised on its rows.

Both are made on demand and kept in memory only. The same rows give the same models.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rescind_core.errors import InputError
from rescind_crypto.hashing import stream_digest
from rescind_learning.local import boosting, linear, stacking
from rescind_learning.local.cohort import Cohort, Matrix
from rescind_learning.local.features import Features
from rescind_learning.local.learner import FOLDS, Problem
from rescind_learning.local.objective import objective_for
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.job_file import Spec

LEAST_PERSONS = 10
_MOST_ROWS, _MOST_VALUES = 200_000, 2**26  # The second bounds the features' memory.
_VALUES_FOR_ALL_TURNS = 2_000_000
_MOST_EPSILON = 10
_CHOOSING_SHARE = 1 / 3  # Of the holdout.
_ROWS_FOR_HALF = 3000
"""With so many training rows, the stack's prior weighs the site and the federation alike."""

Answers = Callable[[NDArray[np.float32]], Matrix]
"""From a model's inputs to what `Bundle.outputs` gives."""


class OwnModel:
    """A stack of a linear model and, except for an embedding, boosted trees."""

    def __init__(
        self, data: Data, features: Features, training: Cohort, *, quickly: bool = False
    ) -> None:
        """`quickly` leaves out one fold only, and not each in turn."""
        if training.persons < LEAST_PERSONS:
            raise InputError(
                f"The site has {training.persons} persons with a label outside the holdout, and a "
                f"model of its own needs {LEAST_PERSONS}.",
                "Use the federated model as it is, until an extract has more persons.",
            )
        width = features.of(training.inputs[training.rows[:1]]).shape[1]
        self.features = features
        self.training = training = training.at_most(min(_MOST_ROWS, _MOST_VALUES // width))
        self.objective = objective = objective_for(data, training.labels)
        # Trees take far longer for each value than a linear model does.
        work = len(training) * width * len(objective.basis)
        work *= 0.1 if features.is_category is None else 4
        self.problem = problem = Problem(
            objective=objective,
            features=training.through(features.of),
            targets=objective.targets(training.labels),
            folds=training.owners % FOLDS,
            turns=1 if quickly else int(np.clip(FOLDS * _VALUES_FOR_ALL_TURNS // work, 1, FOLDS)),
        )
        self.learners = [linear.fit(problem, features.is_category)]
        if features.is_category is not None:
            self.learners.append(boosting.fit(problem, features.is_category))
        self.stack = stacking.fit(
            objective,
            [learner.out_of_fold for learner in self.learners],
            problem.targets[problem.validated],
            np.full(len(self.learners), 1 / len(self.learners)),
        )

    @property
    def description(self) -> str:
        kind = (
            "a linear model" if len(self.learners) == 1 else "boosted trees and an additive model"
        )
        return f"{kind} on {self.features.description}"

    @property
    def digest(self) -> str:
        learnt = (part for learner in self.learners for part in learner.weights)
        return _digest(b"own", *learnt, self.stack.weights, self.stack.intercepts)

    def members(self, features: Matrix) -> list[Matrix]:
        """Return each learner's outputs."""
        return [learner.outputs(features) for learner in self.learners]

    def answers(self, features: Matrix) -> Matrix:
        return self.objective.answers(self.stack.outputs(self.members(features)))


@dataclass(frozen=True, kw_only=True)
class Personalised:
    """A stack of the federated model and the site's own learners."""

    own: OwnModel
    stack: stacking.Stack
    digest: str
    closed: Sequence[int]
    """The outputs of the erased and restricted classes, which it never predicts."""

    @property
    def federated_share(self) -> float:
        """The federated model's part of the stack's weights."""
        return float(self.stack.weights[0] / (self.stack.weights.sum() or 1))

    def answers(self, federated: Matrix, features: Matrix) -> Matrix:
        """Return its answers, given the federated model's. A row of NaN stays one."""
        objective = self.own.objective
        outputs = self.stack.outputs([objective.outputs_of(federated), *self.own.members(features)])
        outputs[:, list(self.closed)] = -np.inf
        return objective.answers(outputs)


def may_memorise(spec: Spec) -> bool:
    """Return whether only held-out rows can say what the federated model is worth to the stack.

    It has learnt from the site's training rows, so it looks better on them than it is.
    Differential privacy keeps that gap small, unless ε is large.
    """
    return spec.privacy is None or spec.privacy.epsilon > _MOST_EPSILON


def choosing_end(spec: Spec) -> float:
    """Return the position up to which the holdout chooses the stack, and so must not score it."""
    return spec.data.holdout * _CHOOSING_SHARE if may_memorise(spec) else 0.0


def personalise(
    spec: Spec,
    features: Features,
    everyone: Cohort,
    *,
    federated: Answers,
    weights: str,
    closed: Sequence[int] = (),
) -> Personalised:
    """Stack the federated model, whose digest is `weights`, with a new model of the site's own."""
    own = OwnModel(spec.data, features, everyone.between(spec.data.holdout, 1))
    share = _ROWS_FOR_HALF / (_ROWS_FOR_HALF + len(own.training))
    objective, prior = own.objective, np.append(share, (1 - share) * own.stack.weights)
    if may_memorise(spec):
        rows = everyone.between(0, choosing_end(spec)).at_most(len(own.training))
        members = own.members(rows.through(features.of)) if len(rows) else []
    else:
        rows = own.training.only(own.problem.folds < own.problem.turns)
        members = [learner.out_of_fold for learner in own.learners]
    stack = stacking.Stack(objective, prior, np.zeros_like(objective.constant))
    if len(rows):
        members.insert(0, objective.outputs_of(rows.through(federated)))
        scored = np.isfinite(members[0]).all(axis=1)  # A plug-in may fail on a row.
        targets = objective.targets(rows.labels[scored])
        stack = stacking.fit(objective, [one[scored] for one in members], targets, prior)
    digest = _digest(f"{weights} {own.digest} {closed}".encode(), stack.weights, stack.intercepts)
    return Personalised(own=own, stack=stack, digest=digest, closed=closed)


def _digest(name: bytes, *arrays: Matrix) -> str:
    return stream_digest([name, *(array.tobytes() for array in arrays)])
