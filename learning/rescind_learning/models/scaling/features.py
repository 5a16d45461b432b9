"""Scaling the features that fixed layers give: centred, and all of one length."""

from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from rescind_learning.histograms import Vector
from rescind_learning.labels.base import Array

LENGTH = 3.0
"""The typical L2 norm of a scaled row. The defaults of training are made for it."""

Tensors = dict[str, Vector]


class FeatureScaling:
    sensitivity = 1.0

    def __init__(self, width: int) -> None:
        self.width = width

    def apply(self, inputs: Array, tensors: dict[str, Array], maths: ModuleType) -> Array:
        scaled: Array = LENGTH * _unit(_unit(inputs, maths) - tensors["centre"], maths)
        return scaled

    def length(self, bins: int) -> int:
        return self.width

    def tally(self, inputs: NDArray[np.float32], bins: int) -> Vector:
        directions = _unit(np.nan_to_num(inputs).astype(np.float64), np)
        return np.asarray(directions.sum(axis=0))

    def fit(self, means: Vector | None, deviation: float, bins: int) -> Tensors:
        if means is None:
            return {"centre": np.zeros(self.width)}
        return {"centre": means / (1 + 4 * self.width * deviation**2)}


def _unit(rows: Array, maths: ModuleType) -> Array:
    unit: Array = rows / maths.sqrt(maths.sum(rows * rows, axis=1, keepdims=True) + 1e-12)
    return unit
