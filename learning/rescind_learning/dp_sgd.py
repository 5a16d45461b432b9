"""DP-SGD (Abadi et al., CCS 2016) with the person as the unit."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from rescind_crypto.mechanism import Mechanism
from rescind_learning import linear_gradients
from rescind_learning.gradients import batch_gradient, example_gradients
from rescind_learning.losses import Targets, true_labels
from rescind_learning.network import Network, Weights
from rescind_learning.persons import Examples, Persons


@dataclass(frozen=True, kw_only=True)
class LocalTraining:
    """One silo's part of a round, over the whole model or over an adapter's weights alone."""

    network: Network
    mechanism: Mechanism
    clip_norm: float
    learning_rate: float
    public_size: float
    """The cohort's size by the released count. The true one would leak through the step size."""
    targets: Targets = true_labels
    trained: NDArray[np.intp] | None = None

    def update(self, start: Weights, persons: Persons) -> NDArray[np.float64]:
        """Return how far the mechanism's steps move the trained weights."""
        weights = start.copy()
        moved = np.zeros(len(weights[self._places]))
        for _ in range(self.mechanism.steps):
            batch = persons.one_row_each(self.mechanism.sample(len(persons)))
            moved -= self.learning_rate * self._gradient(weights, batch)
            weights[self._places] = start[self._places] + moved
        return moved

    def clipped_sum(self, weights: Weights, batch: Examples) -> NDArray[np.float64]:
        """Sum the rows' gradients, each cut down to the clip norm."""
        total = np.zeros(len(weights[self._places]))
        arguments = (self.network, weights, batch, self.targets, self.trained)
        if linear_gradients.applies(self.network):
            for part in linear_gradients.example_factors(*arguments):
                factors = self._clipping(part.squared_norms().sum(dim=1).sqrt())
                total += part.weighted_sum(factors).numpy()[self._places]
        else:
            for rows in example_gradients(*arguments):
                total += (self._clipping(rows.norm(dim=1)) @ rows).numpy()
        return total

    def _clipping(self, norms: torch.Tensor) -> torch.Tensor:
        return self.clip_norm / norms.clamp(min=self.clip_norm)

    def _gradient(self, weights: Weights, batch: Examples) -> NDArray[np.float64]:
        if self.mechanism.noise_multiplier == 0:
            # Clipping the batch as a whole keeps the update inside the fixed-point grid.
            mean = batch_gradient(self.network, weights, batch, self.targets)[self._places]
            return mean * float(self._clipping(torch.from_numpy(mean).norm()))
        total = self.clipped_sum(weights, batch)  # An empty batch is noised like any other.
        noised = self.mechanism.add_noise(total, sensitivity=self.clip_norm)
        return noised / (self.mechanism.sample_rate * self.public_size)

    @property
    def _places(self) -> NDArray[np.intp] | slice:
        return slice(None) if self.trained is None else self.trained
