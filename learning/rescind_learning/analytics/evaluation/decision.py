"""The calibration and the threshold that a model of two classes is served with."""

import math

import numpy as np

from rescind_core.quality import Decision
from rescind_learning.analytics.evaluation.classes import TwoClasses
from rescind_learning.analytics.evaluation.histogram import Histogram
from rescind_learning.analytics.evaluation.metrics import sigmoid
from rescind_learning.histograms import Vector
from rescind_learning.spec.job_file import Spec

_USUAL_SHIFT, _USUAL_STRETCH = 0.2, 0.25
"""How far a trained model's log-odds are usually off, as standard deviations of a prior."""
_SLOPES, _LARGEST_SHIFT = (0.2, 5), 5
_STEPS = 25


def as_trained(spec: Spec) -> Decision:
    """Return the decision for weights that have not been evaluated."""
    wanted = spec.evaluation
    threshold = 0.5 if wanted.threshold is None else wanted.threshold
    return Decision(threshold=threshold, unmet=bool(wanted.recall or wanted.precision))


def decide(spec: Spec, metrics: TwoClasses, counts: Histogram) -> Decision:
    decision = as_trained(spec)
    if not (counts.is_clear(counts.of(0)) and counts.is_clear(counts.of(1))):
        return decision
    weights, wanted = spec.sample_weights or [1, 1], spec.evaluation
    slope, intercept = 1.0, 0.0
    if wanted.calibrate:
        slope, intercept = _platt(metrics, counts, math.log(weights[0] / weights[1]))
    score, unmet = None, False
    if wanted.recall:
        score = _score_for_recall(metrics, counts, wanted.recall)
    elif wanted.precision:
        score, unmet = _score_for_precision(metrics, counts, wanted.precision)
    elif wanted.threshold is None and weights[0] != weights[1]:
        score = 0.0  # Calibration undoes class weights. The predictions stay those that they gave.
    threshold = (
        decision.threshold if score is None else sigmoid(np.array(slope * score + intercept))
    )
    return Decision(slope=slope, intercept=intercept, threshold=float(threshold), unmet=unmet)


def _platt(metrics: TwoClasses, counts: Histogram, offset: float) -> tuple[float, float]:
    """Fit a slope and an intercept (Platt, 1999), which stay near 1 and `offset` if unsure.

    It takes Gauss-Newton steps on the two equations of logistic regression. They are linear in the
    counts, so their noise is known, and is weighed against the prior.
    """
    rows = counts.counts[:, 0].sum(axis=0).clip(0)
    risks = sigmoid(metrics.centres + offset)
    middle = float(np.average(metrics.centres, weights=rows * risks * (1 - risks) + 1e-12))
    terms = np.array([np.ones_like(rows), metrics.centres - middle])
    prior = np.array([middle + offset, 1])
    firmness = np.diag(np.array([_USUAL_SHIFT + abs(offset) / 2, _USUAL_STRETCH]) ** -2)
    fit = prior
    for _ in range(_STEPS):
        risks = sigmoid(fit @ terms)
        gaps = [counts.of(1, term) - counts.sum(term * risks) for term in terms]
        response = (terms * rows * risks * (1 - risks)) @ terms.T
        noise = np.array([[counts.noise(one, other) for other in gaps] for one in gaps])
        weighed = response @ np.linalg.pinv(noise + counts.design_effect * response)
        pull = weighed @ [gap.value for gap in gaps] - firmness @ (fit - prior)
        fit = fit + np.linalg.solve(weighed @ response + firmness, pull).clip(-0.25, 0.25)
        fit = fit.clip(*np.array([prior[0] + np.array([-1, 1]) * _LARGEST_SHIFT, _SLOPES]).T)
    return round(float(fit[1]), 4), round(float(fit[0] - fit[1] * middle), 4)


def _score_for_recall(metrics: TwoClasses, counts: Histogram, wanted: float) -> float:
    """Return the highest score at which the estimated recall is enough."""
    scores, positives = _candidates(metrics), counts.of(1).value
    found = (
        one for one in scores[::-1] if counts.of(1, metrics.above(one)).value >= wanted * positives
    )
    return float(next(found, scores[0]))


def _score_for_precision(
    metrics: TwoClasses, counts: Histogram, wanted: float
) -> tuple[float | None, bool]:
    """Return the lowest score with enough precision, and whether that wish is unmet.

    If it is, the score is the highest whose precision is known, which flags the fewest rows.
    """
    highest = None
    for score in _candidates(metrics).tolist():
        if precision := metrics.operating_point(counts, score, Decision()).precision:
            if precision.value - precision.margin > wanted / 2 and precision.value >= wanted:
                return score, False
            highest = score
    return highest, True


def _candidates(metrics: TwoClasses) -> Vector:
    """Return rising scores: several in each bin, and some below nearly every row."""
    first = metrics.edges[0]
    points = [first - 6 * (first - metrics.centres[0]), *metrics.edges, metrics.centres[-1]]
    return np.asarray(np.interp(np.arange(8 * metrics.bins + 1) / 8, range(len(points)), points))
