"""The calibration and the threshold that are fitted to noised counts."""

import numpy as np
import pytest
from pydantic import ValidationError
from sklearn import metrics

from benchmarks.harness.evaluation import population, spec_for
from rescind_learning.analytics.evaluation.metrics import sigmoid

TOO_EXTREME = population("two", size=30_000, spread=1.5, slope=0.7, shift=-0.4)


def decided(rows=TOO_EXTREME, *, persons=8000, noise=5, seed=0, **changes):
    """Return the decision, and the probabilities that it gives the whole population."""
    random = np.random.default_rng(seed)
    one = rows.evaluate(spec_for("two", **changes), random, persons=persons, noise=noise).decision
    return one, sigmoid(one.slope * rows.outputs[:, 1] + one.intercept)


def test_risks_that_are_too_extreme_are_calibrated():
    decision, risks = decided()
    assert (decision.slope, decision.threshold) == (pytest.approx(0.7, abs=0.06), 0.5)
    assert risks.mean() == pytest.approx(TOO_EXTREME.labels.mean(), rel=0.06)
    assert decided(evaluation={"calibrate": False})[0].slope == 1


def test_much_noise_leaves_a_calibrated_model_nearly_alone():
    rows = population("two", size=30_000, centre=0, spread=1.5)
    best = metrics.log_loss(rows.labels, sigmoid(rows.outputs[:, 1]))
    risks = (decided(rows, persons=200, noise=10, seed=seed)[1] for seed in range(10))
    assert np.mean([metrics.log_loss(rows.labels, one) for one in risks]) < best + 0.003


@pytest.mark.parametrize(("key", "wanted"), [("recall", 0.8), ("recall", 0.99), ("precision", 0.3)])
def test_a_job_gets_the_recall_or_the_precision_that_it_wants(key, wanted):
    decision, risks = decided(evaluation={key: wanted})
    reached = getattr(metrics, f"{key}_score")(TOO_EXTREME.labels, risks >= decision.threshold)
    assert (reached, decision.unmet) == (pytest.approx(wanted, abs=0.04), False)


def test_a_wish_that_cannot_be_met_is_said_to_be_unmet():
    decision, risks = decided(evaluation={"precision": 0.99})
    assert decision.unmet
    assert np.mean(risks >= decision.threshold) < 0.02
    assert decided(persons=20, noise=20, evaluation={"recall": 0.8})[0].unmet


def test_class_weights_keep_their_predictions_and_lose_their_bias():
    rows = population("two", size=30_000, centre=-0.7, shift=-np.log(5))
    decision, risks = decided(rows, training={"class_weights": {"yes": 5}})
    assert risks.mean() == pytest.approx(rows.labels.mean(), rel=0.08)
    assert ((risks >= decision.threshold) == (rows.outputs[:, 1] >= 0)).all()


@pytest.mark.parametrize(
    ("kind", "section", "cause"),
    [
        ("two", {"recall": 0.8, "threshold": 0.2}, "keep one"),
        ("several", {"recall": 0.8}, "two classes"),
        ("two", {"recall": 80}, "less than 1"),
        ("two", {"groups": ["race"]}, "data.attributes"),
        ("two", {"groups": ["age"], "bands": {"age": [65, 40]}}, "rising"),
        ("two", {"groups": ["age"], "bands": {"age": [40, 400]}}, "inside its range"),
        ("two", {"groups": ["sex"], "bands": {"sex": [1]}}, "a number"),
    ],
)
def test_a_section_that_does_not_fit_is_refused(kind, section, cause):
    with pytest.raises(ValidationError, match=cause):
        spec_for(kind, evaluation=section)
