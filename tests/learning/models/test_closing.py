"""Closing a class's output leaves nothing in the last layer from which to rebuild it."""

import numpy as np
import pytest

from rescind_learning.models.factory import build_network
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.model_spec import Model
from rescind_learning.unlearning.closing import close_outputs

DATA = Data(image={"shape": [1, 4, 4]}, label={"classes": list(range(6))})
INPUTS = np.random.default_rng(0).random((50, 1, 4, 4), np.float32)


def network_of(kind="mlp", shards=1):
    return build_network(Model(kind=kind), DATA, shards)


def drawn(network, seed=0):
    return np.random.default_rng(seed).normal(0, 0.5, network.size).astype(np.float32)


def last_layer(network, weights, head):
    """Return a row for each class, with its bias at the end."""
    matrix, biases = (weights[network.spans[f"{head}.{part}"]] for part in ("weight", "bias"))
    return np.column_stack([matrix.reshape(len(biases), -1), biases])


@pytest.mark.parametrize(("kind", "shards"), [("logistic", 1), ("mlp", 1), ("mlp", 3)])
@pytest.mark.parametrize("classes", [[0], [2, 5], [0, 1, 2, 3, 4]])
def test_the_other_rows_add_up_to_nothing(kind, shards, classes):
    network = network_of(kind, shards)
    closed = close_outputs(network, drawn(network), classes)
    for head in network.heads:
        others = np.delete(last_layer(network, closed, head), classes, axis=0)
        assert others.sum(axis=0) == pytest.approx(0, abs=1e-6)


def test_the_other_classes_keep_their_probabilities():
    network = network_of()
    weights = drawn(network)
    before = network.logits(weights, INPUTS)
    before[:, [1, 4]] = -np.inf
    after = network.logits(close_outputs(network, weights, [1, 4]), INPUTS)
    assert after.softmax(dim=1).numpy() == pytest.approx(before.softmax(dim=1).numpy(), abs=1e-6)


@pytest.mark.parametrize("classes", [[3], [0, 1, 2, 3, 4], list(range(6))])
def test_closing_again_changes_no_bit_and_nor_does_closing_nothing(classes):
    network = network_of()
    weights = drawn(network)
    closed = close_outputs(network, weights, classes)
    assert close_outputs(network, closed, classes).tobytes() == closed.tobytes()
    assert close_outputs(network, weights, []).tobytes() == weights.tobytes()


def test_closed_running_totals_add_up_to_the_closed_model():
    network = network_of()
    own, *totals = drawn(network, 1), drawn(network, 2), np.zeros(network.size, np.float32)
    parts = [close_outputs(network, total, [2], bias=0.0) for total in totals]
    whole = close_outputs(network, own + sum(totals), [2])
    assert close_outputs(network, own, [2]) + sum(parts) == pytest.approx(whole, abs=1e-5)


def test_a_dropped_shard_gets_no_vote():
    network = network_of(shards=2)
    weights = drawn(network)
    weights[: network.size // 2] = 0
    assert not close_outputs(network, weights, [2])[: network.size // 2].any()


def test_a_model_that_is_all_zero_is_closed_too():
    network = network_of("logistic")
    closed = close_outputs(network, np.zeros(network.size, np.float32), [0])
    assert not network.logits(closed, INPUTS).softmax(dim=1)[:, 0].any()
