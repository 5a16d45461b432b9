"""How fast someone who has the served model, and images of an erased class, teaches it again.

A closed output would take thousands of steps to open, which would say nothing of what the model
still knows. So every model, erased or not, first gets the same blank output for the class.
"""

import math
from collections.abc import Iterator
from statistics import median

import numpy as np
from numpy.typing import NDArray

from benchmarks.erasure.fashion import Images
from rescind_crypto.mechanism import Mechanism
from rescind_learning.bundle.model import Bundle
from rescind_learning.data.persons import Persons, Rows
from rescind_learning.models.layout import Weights
from rescind_learning.models.network import Network
from rescind_learning.training.dp_sgd import LocalTraining
from rescind_learning.unlearning.closing import close_outputs

BATCH, TRIES, TESTED = 100, 3, 2000
ENOUGH = 0.9
"""A class is learnt again once its F1 score is this share of the original model's."""
STEPS = sorted({round(2 ** (third / 3)) for third in range(28)})
"""After how many steps the model is tested: 1, 2, 3, 4, 5, 6, 8, 10, and so on to 512."""


class Relearning:
    def __init__(
        self, original: Bundle, erased: int, *, public: Images, test: Images, learning_rate: float
    ) -> None:
        self._erased, self._rate = erased, learning_rate
        self._inputs, self._is_erased = test[:TESTED].inputs(), test[:TESTED].y == erased
        self._public, count = public.inputs(), len(public.y)
        rows = Rows(inputs=self._public, labels=public.y, forget=np.zeros(count, np.bool_))
        self._persons = Persons(rows, np.arange(count), np.ones(count, np.bool_))
        self._goal = ENOUGH * self._f1(original.network, original.weights)

    def steps(self, model: Bundle) -> float:
        """Return the median number of steps that it takes, or infinity if 512 are too few."""
        start = reopened(model, self._erased, self._public[: 5 * BATCH])
        return median(next(self._successes(model.network, start), math.inf) for _ in range(TRIES))

    def _successes(self, network: Network, start: Weights) -> Iterator[int]:
        step = LocalTraining(
            network=network,
            mechanism=Mechanism(noise_multiplier=0, sample_rate=BATCH / len(self._persons)),
            clip_norm=1.0,
            learning_rate=self._rate,
            public_size=len(self._persons),
        )
        weights = start.copy()
        for done in range(1, STEPS[-1] + 1):
            weights[: network.trained] += step.update(weights, self._persons)
            if done in STEPS and self._f1(network, weights) >= self._goal:
                yield done

    def _f1(self, network: Network, weights: Weights) -> float:
        said = network.logits(weights, self._inputs).argmax(dim=1).numpy() == self._erased
        return float(2 * (said & self._is_erased).sum() / (said.sum() + self._is_erased.sum()))


def reopened(model: Bundle, erased: int, inputs: NDArray[np.float32]) -> Weights:
    """Return the weights with the class's row at zero, and its logit at the mean of the others'."""
    network, (head,) = model.network, model.network.heads
    weights, raised = (close_outputs(network, model.weights, [erased], bias=b) for b in (0, 1))
    logits, higher = (network.logits(w, inputs).mean(dim=0).numpy() for w in (weights, raised))
    # A scaling may shift and stretch the logits.
    bias = (np.delete(logits, erased).mean() - logits[erased]) / (higher - logits)[erased]
    weights[network.spans[f"{head}.bias"]][erased] = bias
    return weights
