"""How the coordinator applies a round's sum. It is post-processing, and costs no budget."""

from dataclasses import dataclass

import numpy as np

from rescind_learning.models.layout import Weights
from rescind_learning.spec.job_file import Spec
from rescind_learning.spec.training_spec import Strategy
from rescind_learning.weights import tensors

# The adaptive strategies' constants, as in Reddi et al. (ICLR 2021).
_SECOND_MOMENT, _ADAPTIVITY = 0.99, 1e-3
_ADAPTIVE_RATES = {
    "logistic": 0.1,
    "linear": 0.1,
    "additive": 0.1,
    "scattering": 0.1,
    "pretrained": 0.1,
    "mlp": 0.03,
    "cnn": 0.01,
}
_ADAPTIVE_RATE_OF_OTHERS = 0.003
_VECTORS: dict[Strategy, int] = {"fedavgm": 1, "scaffold": 1, "fedadam": 2, "fedyogi": 2}


@dataclass(frozen=True)
class ServerStep:
    """The server's optimiser, for a strategy that keeps state between rounds."""

    spec: Spec
    size: int

    @property
    def state_length(self) -> int:
        return self.size * _VECTORS.get(self.spec.training.strategy, 0)

    def take(self, weights: Weights, update: Weights, state: Weights) -> None:
        """Move the weights and the state in place. A fresh state is all zero."""
        training = self.spec.training
        if training.strategy == "scaffold":  # Karimireddy et al., 2020.
            weights += update
            state[:] = update  # The corrections cancel, so this is the silos' mean control.
        elif training.strategy == "fedavgm":  # Hsu, Qi and Brown, 2019.
            momentum = 0.7 if training.momentum is None else training.momentum
            state[:] = momentum * state + update
            weights += (training.server_learning_rate or 1 - momentum) * state
        else:
            self._adapt(weights, update, *state.reshape(2, -1))

    def _adapt(self, weights: Weights, update: Weights, first: Weights, second: Weights) -> None:
        training, squares = self.spec.training, np.square(update)
        momentum = 0.9 if training.momentum is None else training.momentum
        first += (1 - momentum) * (update - first)
        gap = squares - second
        second += (1 - _SECOND_MOMENT) * (
            squares * np.sign(gap) if training.strategy == "fedyogi" else gap
        )
        rate = training.server_learning_rate or _ADAPTIVE_RATES.get(
            self.spec.model.kind, _ADAPTIVE_RATE_OF_OTHERS
        )
        weights += rate * first / (np.sqrt(second) + _ADAPTIVITY)

    def serialise(self, state: Weights) -> bytes:
        return tensors.serialise(state, {"state": (self.state_length,)})

    def parse(self, data: bytes) -> Weights:
        return tensors.parse(data, {"state": (self.state_length,)})
