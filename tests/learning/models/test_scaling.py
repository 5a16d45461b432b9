import numpy as np
import pytest

from rescind_learning.data.persons import Examples
from rescind_learning.labels import label_kind
from rescind_learning.models.scaling.fitting import Scaling
from rescind_learning.training.trial import extreme_inputs, made_up_inputs
from tests.support.training import encoder_of, spec_of

FEATURES = {"u": {"range": [0, 100]}, "v": {"categories": ["x", "y", "z"]}, "w": {"range": [0, 1]}}
LABELS = [
    {"column": "y", "classes": [0, 1]},
    {"column": "y", "range": [0, 1]},
    {"time": {"column": "t", "range": [0, 9]}, "event": {"column": "y", "values": [1]}},
]


def tally(scaling, inputs, labels, bins, rows=None):
    batch = Examples(inputs=inputs, labels=labels, forget=labels[:0], row_weights=rows)
    return scaling.tally(inputs, batch, bins)


@pytest.mark.parametrize("blanks", ["learn", "middle"])
@pytest.mark.parametrize("label", LABELS)
def test_one_person_moves_the_counts_by_at_most_the_sensitivity(label, blanks):
    spec = spec_of(label, FEATURES, data={"blanks": blanks})
    scaling = Scaling(spec.model, spec.data)
    inputs = np.concatenate([extreme_inputs(spec.data), made_up_inputs(spec.data, 20)])
    labels = label_kind(spec.data).made_up(len(inputs))
    norms = [
        np.linalg.norm(tally(scaling, inputs[[n]], labels[[n]], bins, np.full((1, 1), rows)))
        for n in range(len(inputs))
        for bins, rows in ((1, 1), (2, 3), (64, 10**6))
    ]
    assert 0.85 * scaling.sensitivity < max(norms) <= scaling.sensitivity * (1 + 1e-9)


def test_features_of_any_size_move_the_counts_by_at_most_the_sensitivity():
    spec = spec_of(LABELS[0], {}, "scattering", data={"image": {"shape": [1, 8, 8]}})
    scaling = Scaling(spec.model, spec.data, 3)
    for row in ([3e38, -3e38, 1], [np.nan, np.inf, 0], [0, 0, 0], [1e-30, 0, 0]):
        counts = tally(scaling, np.array([row], np.float32), np.zeros(1, int), 2)
        assert np.linalg.norm(counts) <= scaling.sensitivity * (1 + 1e-9)


def test_knots_follow_the_data_with_a_spike_counted_once_and_rows_are_centred():
    random, spec = np.random.default_rng(0), spec_of(LABELS[0], FEATURES)
    u = np.where(random.random(4000) < 0.5, 0, random.uniform(60, 80, 4000).round())
    v, w = random.choice(["x", "y", ""], 4000), random.random(4000).round(2)
    encoder = encoder_of(spec.data, {"u": u, "v": v, "w": w, "y": (u > 70) * 1})
    scaling, inputs = Scaling(spec.model, spec.data), encoder.inputs()
    fitted = scaling.fit(tally(scaling, inputs, encoder.labels(), 64) / 4000, 0, 64)
    knots = [50 * (knot + 1) for knot in fitted["scaling.knots"][0] if knot <= 1]
    assert (knots[0], knots[-1]) == (0, 100)
    assert 4 <= len(knots[1:-1]) <= 6 and all(58 < knot < 80 for knot in knots[1:-1])
    own = {name.removeprefix("scaling."): tensor for name, tensor in fitted.items()}
    scaled = scaling.inputs.apply(inputs, own, np)
    assert abs(scaled.mean(axis=0)).max() < 1e-4
    assert np.sqrt(np.square(scaled).sum(axis=1).mean()) == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("label", LABELS)
@pytest.mark.parametrize(("size", "deviation"), [(1e6, 0), (1e6, 1e6), (0, 0), (0.1, 0.1)])
def test_any_sum_gives_a_finite_scaling(label, size, deviation):
    spec = spec_of(label, FEATURES, {"kind": "additive", "pairs": [["u", "v"], ["u", "w"]]})
    scaling = Scaling(spec.model, spec.data)
    fitted = scaling.fit(
        size * np.random.default_rng(0).normal(size=scaling.length(8)), deviation, 8
    )
    assert {name: tensor.shape for name, tensor in fitted.items()} == scaling.shapes
    assert all(abs(tensor).max() < 1e4 for tensor in fitted.values())
