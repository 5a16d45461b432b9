"""What the defaults of training reach, on data whose truth is known."""

import numpy as np
import pytest

import rescind
from tests.support.models import write_bundle
from tests.support.training import spec_of, trained

CLASSES = {"column": "y", "classes": [0, 1]}
QUICK = {"rounds": 8, "local_steps": 10}


def model_of(tmp_path, spec, columns, owners=None):
    return rescind.load(write_bundle(tmp_path, spec, trained(spec, columns, owners)))


def chance(log_odds):
    return 1 / (1 + np.exp(-log_odds))


def test_without_privacy_a_narrow_column_and_a_narrow_label_are_fitted(tmp_path):
    u = np.random.default_rng(0).normal(800, 20, 900).round(1)
    label, features = {"column": "y", "range": [0, 10_000]}, {"u": {"range": [0, 1000]}}
    spec = spec_of(label, features, "linear", epsilon=None, training=QUICK)
    model = model_of(tmp_path, spec, {"u": u, "y": 5 * u - 3000})
    assert model.predict({"u": [770, 830]}).values == pytest.approx([850, 1150], abs=10)


def test_an_additive_model_learns_a_bend_and_a_pair_and_names_the_reasons(tmp_path):
    random = np.random.default_rng(0)
    u, a, b = random.uniform(-1, 1, 6000).round(2), *random.integers(2, size=(2, 6000))
    y = random.random(6000) < chance(5 * abs(u) - 2.5 + 2 * (a != b) - 1)
    features = {"u": {"range": [-1, 1]}, "a": {"categories": [0, 1]}, "b": {"categories": [0, 1]}}
    spec = spec_of(CLASSES, features, {"kind": "additive", "pairs": [["a", "b"]]}, training=QUICK)
    model = model_of(tmp_path, spec, {"u": u, "a": a, "b": b, "y": y * 1})
    found = model.predict({"u": [-1, 0, 1, 0.5], "a": [0, 0, 1, 0], "b": [0, 0, 1, 1]}, reasons=2)
    assert found.values == ["1", "0", "1", "1"]
    assert found.reasons.names[:, 0].tolist() == ["u", "u", "u", "a and b"]
    assert found.reasons.names[1, 1] == "a and b"
    assert found.reasons.effects[:2, 0] == pytest.approx([2.5, -2.5], abs=1)


def test_with_many_rows_a_person_the_mean_risk_is_that_of_the_rows(tmp_path):
    """The few persons with many rows have the most events, and no feature tells them apart."""
    random = np.random.default_rng(0)
    counts = np.where(np.arange(15_000) % 10, 1, 5)
    owners = np.arange(15_000).repeat(counts)
    y = random.random(len(owners)) < np.where(counts[owners] > 1, 0.25, 0.05)
    u = random.random(len(y)).round(2)
    spec = spec_of(CLASSES, {"u": {"range": [0, 1]}}, "logistic", epsilon=8, training={"rounds": 5})
    model = model_of(tmp_path, spec, {"u": u, "y": y * 1}, owners)
    assert model.predict({"u": u}).probabilities[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)


@pytest.mark.parametrize("kind", ["additive", "linear", "mlp"])
def test_survival_is_learnt_despite_censoring(tmp_path, kind):
    random = np.random.default_rng(0)
    u = random.uniform(-1, 1, 3000).round(2)
    event, end = random.exponential(8 * np.exp(-1.2 * u)), random.uniform(0, 20, 3000)
    label = {"time": {"column": "t", "range": [0, 10]}, "event": {"column": "y", "values": [1]}}
    spec = spec_of(label, {"u": {"range": [-1, 1]}}, kind, epsilon=None, training=QUICK)
    columns = {"u": u, "t": np.minimum(event, end).round(2), "y": (event < end) * 1}
    grid = np.linspace(-0.9, 0.9, 19)
    found = model_of(tmp_path, spec, columns).predict({"u": grid})
    true = np.exp(-np.exp(1.2 * grid[:, None]) / 8 * found.times)
    assert abs(found.survival - true).mean() < 0.035  # One curve for all rows is off by 0.16.
    assert found.values[0] < found.values[9] < found.values[-1]
