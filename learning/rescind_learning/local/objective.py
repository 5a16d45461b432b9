"""Each kind of label's loss and its derivatives, in numpy, so that a table needs no torch.

Outputs are on the scale on which models add up: logits, the log-odds of each step's hazard, or
standard deviations from the label's mean.
"""

from abc import ABC, abstractmethod
from typing import assert_never, cast

import numpy as np

from rescind_learning.labels import label_kind
from rescind_learning.labels.base import LabelKind, Labels
from rescind_learning.labels.survival import Survival
from rescind_learning.local.cohort import Matrix
from rescind_learning.spec.data_spec import Data

_TINY = 1e-12


class Objective(ABC):
    label: LabelKind
    constant: Matrix
    """The outputs that fit the training labels best, if every row must have the same."""
    basis: Matrix
    """A learner gives a few scores for a row. Times this matrix, they add to the outputs."""

    def targets(self, labels: Labels) -> Matrix:
        """Return the labels in the form that `losses` and `derivatives` take."""
        return labels

    @abstractmethod
    def losses(self, outputs: Matrix, targets: Matrix) -> Matrix:
        """Return each row's negative log-likelihood, which is at least 0."""

    @abstractmethod
    def derivatives(self, outputs: Matrix, targets: Matrix) -> tuple[Matrix, Matrix]:
        """Return the first and the second derivative of each row's loss, by each output."""

    @abstractmethod
    def outputs_of(self, answers: Matrix) -> Matrix:
        """Undo `answers`, so that a served model can be added to others."""

    def answers(self, outputs: Matrix) -> Matrix:
        return self.label.answers(outputs, np)

    def dispersion(self, losses: Matrix) -> float:
        """Return what to divide losses by, to get log-likelihoods. `losses` are usual ones."""
        return 1.0


def objective_for(data: Data, labels: Labels) -> Objective:
    """Return the objective for a job's label, given the site's training labels."""
    label = label_kind(data)
    match kind := data.label.kind:
        case "classes":
            return _CrossEntropy(label, labels)
        case "number":
            return _SquaredError(label, labels, data.label.span)
        case "survival":
            return _Hazards(cast(Survival, label), labels)
        case _:
            assert_never(kind)


class _CrossEntropy(Objective):
    def __init__(self, label: LabelKind, labels: Labels) -> None:
        self.label = label
        self.constant = np.log(np.bincount(labels, minlength=label.outputs) + 0.5)
        self.basis = np.array([[0.0, 1.0]]) if label.outputs == 2 else np.eye(label.outputs)

    def losses(self, outputs: Matrix, targets: Matrix) -> Matrix:
        by_class = _below_the_largest(outputs)
        own = by_class[targets, np.arange(len(targets))]
        return np.asarray(np.log(np.exp(by_class).sum(axis=0)) - own)

    def derivatives(self, outputs: Matrix, targets: Matrix) -> tuple[Matrix, Matrix]:
        chances = np.exp(_below_the_largest(outputs))
        chances /= chances.sum(axis=0)
        second = chances * (1 - chances)
        chances[targets, np.arange(len(targets))] -= 1
        return chances.T, second.T

    def outputs_of(self, answers: Matrix) -> Matrix:
        return np.log(np.maximum(answers, _TINY))


def _below_the_largest(outputs: Matrix) -> Matrix:
    """Return a line for each class, as numpy is slow at reducing many short lines."""
    by_class = np.ascontiguousarray(outputs.T)
    return np.asarray(by_class - by_class.max(axis=0))


class _SquaredError(Objective):
    def __init__(self, label: LabelKind, labels: Labels, span: tuple[float, float]) -> None:
        self.label, self.constant, self.basis = label, np.zeros(1), np.ones((1, 1))
        self._centre, self._spread = float(labels.mean()), float(labels.std()) or 1.0
        self._span = span

    def targets(self, labels: Labels) -> Matrix:
        return (labels[:, None].astype(np.float64) - self._centre) / self._spread

    def losses(self, outputs: Matrix, targets: Matrix) -> Matrix:
        return np.asarray(np.square(outputs - targets)[:, 0] / 2)

    def derivatives(self, outputs: Matrix, targets: Matrix) -> tuple[Matrix, Matrix]:
        return outputs - targets, np.ones_like(outputs)

    def outputs_of(self, answers: Matrix) -> Matrix:
        low, high = self._span
        return self.targets(2 * (answers[:, 0] - low) / (high - low) - 1)

    def answers(self, outputs: Matrix) -> Matrix:
        return super().answers(self._centre + self._spread * outputs)

    def dispersion(self, losses: Matrix) -> float:
        """Return the residuals' variance."""
        return max(2 * float(losses.mean()), 1e-4)


class _Hazards(Objective):
    """A row's one score moves every step's hazard alike, as in the built-in models."""

    label: Survival

    def __init__(self, label: Survival, labels: Labels) -> None:
        self.label, self.basis = label, np.ones((1, label.time_steps))
        at_risk, events = self.targets(labels).sum(axis=0)
        usual = (events.sum() + 0.5) / (at_risk.sum() + 1)
        self.constant = np.log((events + usual) / (at_risk - events + 1 - usual))

    def targets(self, labels: Labels) -> Matrix:
        steps = np.arange(self.label.time_steps)
        return np.stack(self.label._by_step(labels.astype(np.float64), steps, np), axis=1)

    def losses(self, outputs: Matrix, targets: Matrix) -> Matrix:
        at_risk, events = targets[:, 0], targets[:, 1]
        return np.asarray((at_risk * (np.logaddexp(0, outputs) - events * outputs)).sum(axis=1))

    def derivatives(self, outputs: Matrix, targets: Matrix) -> tuple[Matrix, Matrix]:
        at_risk, events, hazards = targets[:, 0], targets[:, 1], (1 + np.tanh(outputs / 2)) / 2
        return at_risk * (hazards - events), at_risk * hazards * (1 - hazards)

    def outputs_of(self, answers: Matrix) -> Matrix:
        logarithms = np.log(np.maximum(answers[:, 1:], np.finfo(np.float64).tiny))
        stays = np.clip(np.exp(np.diff(logarithms, axis=1, prepend=0)), _TINY, 1 - _TINY)
        return np.asarray(np.log((1 - stays) / stays))
