"""Histograms on an even grid over [−1, 1], and shares estimated from noised ones."""

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]


def grid(bins: int) -> Vector:
    return np.linspace(-1, 1, bins + 1)


def binned(values: NDArray[np.floating], bins: int) -> Vector:
    """Split each value between its two nearest points of the grid, along a new last axis.

    The histogram then gives the exact mean of any function that is linear between the points.
    """
    distances: Vector = np.abs(values[..., None] - grid(bins))
    return np.maximum(0, 1 - distances * bins / 2)


def shares(noised: Vector, deviation: float, prior: Vector | None = None) -> Vector:
    """Return shares that add up to 1, from ones that each have noise of this deviation.

    The more noise there is, the nearer they are to the `prior`, which by default is even.
    """
    ordered = np.sort(noised)[::-1]  # The projection onto the simplex (Duchi et al., 2008).
    cuts = (ordered.cumsum() - 1) / np.arange(1, len(noised) + 1)
    projected = np.maximum(noised - cuts[np.count_nonzero(ordered > cuts) - 1], 0)
    trust = 1 / (1 + 4 * len(noised) * deviation**2)
    even = np.full(len(noised), 1 / len(noised))
    return np.asarray(trust * projected + (1 - trust) * (even if prior is None else prior))
