"""Models without privacy or federation, and the metrics. Each model returns one score a class."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

Matrix = NDArray[Any]
_STEPS = 10


class Rows(NamedTuple):
    inputs: Matrix
    """For linear models: a table's encoded inputs, the pixels, or the text encoder's features."""
    cells: Matrix
    """For boosting: a table's cells, with a category as its number. Otherwise the inputs."""
    labels: Matrix


def score(metric: str, labels: Matrix, answers: Matrix) -> float:
    if metric == "auroc":
        return float(roc_auc_score(labels, answers[:, 1]))
    if metric == "accuracy":
        return float((answers.argmax(axis=1) == labels).mean())
    (time, event), risk = labels.T, answers[:, 0]  # Harrell's C.
    comparable = (time[:, None] < time) & (event[:, None] == 1)
    return float((np.sign(risk[:, None] - risk)[comparable].mean() + 1) / 2)


def logistic(train: Rows, test: Rows) -> Matrix:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return _answers(LogisticRegression(max_iter=300), train.inputs, train.labels, test.inputs)


def boosting(train: Rows, test: Rows, categories: Sequence[bool]) -> Matrix:
    """Gradient boosting with scikit-learn's defaults. On wide inputs, a split tries a tenth."""
    wide = {"max_features": 0.1, "max_bins": 32, "l2_regularization": 1.0, "early_stopping": False}
    settings = {"categorical_features": categories} if categories else wide
    model = HistGradientBoostingClassifier(random_state=0, **settings)
    cells = np.where(np.isnan(train.cells).all(axis=0), 0, train.cells)
    return _answers(model, cells, train.labels, test.cells)


def cox(train: Rows, test: Rows) -> Matrix:
    """Cox's proportional hazards, with Breslow's rule for ties."""
    order = np.argsort(-train.labels[:, 0])
    inputs, (time, event) = train.inputs[order].astype(float), train.labels[order].T
    last_at_risk = np.searchsorted(-time, -time, side="right") - 1

    def loss(weights: Matrix) -> float:
        risks = inputs @ weights
        partial = risks - np.logaddexp.accumulate(risks)[last_at_risk]
        return float(0.005 * weights @ weights - event @ partial)

    return test.inputs @ minimize(loss, np.zeros(inputs.shape[1])).x[:, None]


def _answers(model: Any, inputs: Matrix, labels: Matrix, test: Matrix) -> Matrix:
    if labels.ndim == 2:
        return _risks(model.fit, inputs, labels, test)
    answers, seen = np.zeros((len(test), max(2, labels.max() + 1))), np.unique(labels)
    answers[:, seen] = model.fit(inputs, labels).predict_proba(test) if len(seen) > 1 else 1
    return answers


def _risks(fit: Callable[..., Any], inputs: Matrix, labels: Matrix, test: Matrix) -> Matrix:
    """Fit discrete-time hazards, with one row for each step in which a person was at risk."""
    last = np.minimum((labels[:, 0] + 1) / 2 * _STEPS, _STEPS - 1).astype(int)
    rows, steps = np.nonzero(np.arange(_STEPS) <= last[:, None])
    model = fit(
        np.column_stack([inputs[rows], steps / _STEPS]),
        (steps == last[rows]) & (labels[rows, 1] == 1),
    )
    at_each = (np.column_stack([test, np.full(len(test), step / _STEPS)]) for step in range(_STEPS))
    survival = np.cumprod([model.predict_proba(one)[:, 0] for one in at_each], axis=0)
    return 1 - survival.mean(axis=0)[:, None]
