"""How a declared range of numbers or dates is mapped to [−1, 1], and back."""

from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    logarithmic: bool = False
    of_dates: bool = False
    """Whether its values are days, as `date.toordinal` counts them."""

    def scaled(self, values: ArrayLike) -> NDArray[np.float64]:
        """Return the values in [−1, 1]. One outside the range takes the nearer end."""
        low, high = self._warped(np.array([self.low, self.high], np.float64))
        inside = np.asarray(values, np.float64).clip(self.low, self.high)
        return np.asarray(2 * (self._warped(inside) - low) / (high - low) - 1)

    def unscaled(self, scaled: ArrayLike) -> NDArray[np.float64]:
        low, high = self._warped(np.array([self.low, self.high], np.float64))
        warped = low + (np.asarray(scaled, np.float64) + 1) * (high - low) / 2
        if not self.logarithmic:
            return np.asarray(warped)
        if self.low > 0:
            return np.asarray(np.exp(warped))
        return np.asarray(np.sign(warped) * np.expm1(np.abs(warped)))

    def name_of(self, value: float, digits: int = 12) -> str:
        """Return a value of this axis as a user writes it."""
        if self.of_dates:
            return date.fromordinal(round(value)).isoformat()
        return np.format_float_positional(value, digits, fractional=False, trim="-")

    def _warped(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        if not self.logarithmic:
            return values
        return np.log(values) if self.low > 0 else np.sign(values) * np.log1p(np.abs(values))
