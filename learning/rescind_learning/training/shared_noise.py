"""A silo's share of distributed noise."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True)
class NoiseShare:
    """How a silo adds its part of noise that is shared."""

    of: int
    """So many shares make up the whole noise."""
    largest: float
    step: float
    """Of the fixed-point grid."""

    def rounding(self, length: int) -> float:
        """Return how much `on_the_grid` can add to the distance between two sums."""
        return self.step * math.sqrt(length)

    def on_the_grid(self, total: NDArray[np.float64]) -> NDArray[np.float64]:
        """Cut and round before the noise. Afterwards, either would act on too little of it."""
        steps: NDArray[np.float64] = np.rint(total.clip(-self.largest, self.largest) / self.step)
        return steps * self.step
