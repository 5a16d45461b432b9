import numpy as np
import pytest
import torch

from rescind_learning.training.strategies import ServerStep
from tests.support.data import table_spec

UPDATES = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)


def after(updates, **training):
    step = ServerStep(table_spec(training=training), 4)
    weights, state = np.zeros(4, np.float32), np.zeros(step.state_length, np.float32)
    for update in updates:
        step.take(weights, update, state)
        state = step.parse(step.serialise(state))
    return weights, state


@pytest.mark.parametrize(
    ("training", "optimiser"),
    [
        ({"strategy": "fedavgm", "momentum": 0.8}, lambda p: torch.optim.SGD(p, 0.5, momentum=0.8)),
        ({"strategy": "fedadam", "momentum": 0}, lambda p: torch.optim.RMSprop(p, 0.5, eps=1e-3)),
    ],
)
def test_a_server_optimiser_is_torchs_on_the_negated_update(training, optimiser):
    theirs = torch.zeros(4, requires_grad=True)
    optimiser = optimiser([theirs])
    for update in UPDATES:
        theirs.grad = -torch.from_numpy(update)
        optimiser.step()
    ours, _ = after(UPDATES, server_learning_rate=0.5, **training)
    assert ours == pytest.approx(theirs.detach().numpy(), rel=1e-4)


def test_yogi_forgets_a_large_update_only_as_fast_as_new_ones_come():
    updates = np.array([[10] * 4, [0.1] * 4], np.float32)
    (_, yogi), (_, adam) = (after(updates, strategy=name) for name in ("fedyogi", "fedadam"))
    assert (yogi[0], adam[0]) == pytest.approx((0.91, 0.91))
    assert (yogi[4], adam[4]) == pytest.approx((1 - 0.01 * 0.01, 0.99 + 0.01 * 0.01))
