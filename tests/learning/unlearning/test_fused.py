from collections import OrderedDict

import numpy as np
import pytest
import torch
from torch import nn

from rescind_coordinator.planning.planner import plan
from rescind_core.errors import ProtocolError
from rescind_core.kinds.tasks import Purpose
from rescind_crypto.mechanism import Mechanism
from rescind_learning.data.persons import Examples
from rescind_learning.labels.classification import Classification
from rescind_learning.models.network import Network
from rescind_learning.training.losses import true_labels
from rescind_learning.unlearning.fused.adapter import Adapter, ranked_layers
from rescind_learning.unlearning.fused.ranking import layer_scores
from tests.support.data import table_spec
from tests.support.gradients import persons_of


def network_with_a_sensitive(layer):
    """Shrinking a layer of a linear stack leaves its own gradient, and shrinks all the others."""
    torch.manual_seed(0)
    sizes = {"first": (10, 20), "middle": (20, 20), "largest": (20, 200), "last": (200, 3)}
    layers = OrderedDict((name, nn.Linear(*size, bias=False)) for name, size in sizes.items())
    layers[layer].weight.data *= 0.05
    return Network(nn.Sequential(layers), Classification("y", {}))


def people(count):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(count, 10)).astype(np.float32)
    rows = Examples(
        inputs=inputs, labels=random.integers(0, 3, count), forget=np.zeros(count, bool)
    )
    return persons_of(rows)


@pytest.mark.parametrize("layer", ["first", "middle", "last"])
def test_under_dp_the_ranking_finds_a_sensitive_layer_that_is_not_the_largest(layer):
    network = network_with_a_sensitive(layer)
    assert max(network.layers, key=lambda name: len(network.layers[name])) == "largest"
    spec = table_spec(model={"kind": "mlp", "hidden": [8, 8]})
    mechanism = plan(spec).allowances[Purpose.RANKING].mechanism  # The default noise at ε = 4.
    assert mechanism.noise_multiplier / mechanism.sample_rate > 5
    for _ in range(5):
        total = sum(
            layer_scores(network, network.current(), people(120), true_labels, mechanism)
            for silo in range(4)
        )
        assert ranked_layers(network, total)[0] == layer


def test_one_person_moves_the_scores_by_at_most_one():
    network, exact = network_with_a_sensitive("first"), Mechanism(noise_multiplier=0)
    scores = layer_scores(network, network.current(), people(1), true_labels, exact)
    assert np.linalg.norm(scores) == pytest.approx(1)


def test_the_seed_alone_decides_an_adapters_places():
    network = network_with_a_sensitive("first")
    places = Adapter(network, ["last", "middle"], b"seed", 100).places
    assert np.array_equal(places, Adapter(network, ["middle", "last"], b"seed", 100).places)
    assert not np.array_equal(places, Adapter(network, ["last", "middle"], b"other", 100).places)
    assert len(set(places)) == 100
    assert set(places) <= {*network.layers["last"], *network.layers["middle"]}


def test_merging_changes_the_adapters_places_only():
    network = network_with_a_sensitive("first")
    adapter, base = Adapter(network, ["largest"], b"seed", 50), network.current()
    merged = adapter.merge(base, adapter.parse(adapter.serialise(np.ones(50, np.float32))))
    assert np.array_equal(np.flatnonzero(merged != base), adapter.places)


@pytest.mark.parametrize("layers", [[], ["nowhere"], ["last", "last"]])
def test_an_adapter_needs_real_layers(layers):
    with pytest.raises(ProtocolError):
        Adapter(network_with_a_sensitive("first"), layers, b"seed", 10)


def test_weights_of_another_shape_or_not_finite_are_refused():
    network = network_with_a_sensitive("first")
    adapter = Adapter(network, ["last"], b"seed", 10)
    infinite = network.serialise(np.full(network.size, np.inf, np.float32))
    for data in (b"junk", adapter.serialise(np.zeros(10, np.float32)), infinite):
        with pytest.raises(ProtocolError):
            network.parse(data)
