import os

import numpy as np
import pytest

from rescind_learning.data import feature_cache
from rescind_learning.data.feature_cache import FeatureCache, Features, Front
from rescind_learning.models.factory import build_network
from rescind_learning.models.frozen_front import split_off_front
from rescind_learning.training.trial import made_up_inputs
from tests.support.training import spec_of

INPUTS = np.random.default_rng(0).random((10, 8), np.float32)


@pytest.mark.parametrize("in_memory", [10, 3, 0])
def test_each_row_is_computed_once_and_never_written_in_the_clear(tmp_path, monkeypatch, in_memory):
    monkeypatch.setattr(feature_cache, "MOST_IN_MEMORY", 32 * in_memory)
    computed, written, write = [], [], os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda *call: written.append(call[1]) or write(*call))
    front = Front(lambda rows: computed.extend(rows) or 2 * rows, (8,))
    features = Features(FeatureCache(INPUTS, (8,), tmp_path), front)
    for rows in ([7, 1, 7], [1, 2, 8, 7], [8, 7, 2]):
        assert (features[np.array(rows)] == 2 * INPUTS[rows]).all()
    assert (len(computed), list(tmp_path.iterdir())) == (4, [])
    assert len(written) == {10: 0, 3: 2, 0: 4}[in_memory]
    assert not any(value.tobytes() in b"".join(written) for value in 2 * INPUTS.ravel())
    features.cache.discard(np.isin(np.arange(10), [1, 7]))
    features[np.array([1, 2, 7, 8])]
    assert np.array_equal(computed[4:], INPUTS[[1, 7]])


@pytest.mark.parametrize("shards", [1, 2])
def test_the_layers_behind_the_front_give_the_models_outputs(shards):
    spec = spec_of({"classes": [0, 1]}, {}, "scattering", data={"image": {"shape": [3, 9, 40]}})
    whole, inputs = (
        build_network(spec.model, spec.data, shards),
        made_up_inputs(spec.data, 3).numpy(),
    )
    rest, weights = split_off_front(whole, spec.data), whole.current()
    assert (rest.shapes, rest.front.shape) == (whole.shapes, (3 * 81 * 3 * 8,))
    assert rest.outputs(weights, rest.front.run(inputs)).allclose(whole.outputs(weights, inputs))
