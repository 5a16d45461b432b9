"""A label that is a number. The model gives one value, with the label's range as [−1, 1]."""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rescind_learning import histograms
from rescind_learning.labels.base import Array, LabelColumn, LabelKind, Labels, LabelScaling
from rescind_learning.spec.axis import Axis

if TYPE_CHECKING:
    import torch


_LEAST_SPREAD = 0.01


class Regression(LabelKind):
    outputs = 1
    answer_name = "value"

    def __init__(self, column: str, range: tuple[float, float]) -> None:
        self._low, self.width = range[0], range[1] - range[0]
        self.columns = {column: LabelColumn(Axis(*range))}
        self.description = "a number from {:g} to {:g}".format(*range)

    def moments(self, labels: Labels, bins: int) -> NDArray[np.float64]:
        return histograms.binned(labels, bins)

    def scaling(self, means: NDArray[np.float64] | None, deviation: float) -> LabelScaling:
        """Let the model work in standard deviations from the label's mean."""
        centre, spread = 0.0, 0.5
        if means is not None:
            shares, points = histograms.shares(means, deviation), histograms.grid(len(means) - 1)
            centre = float(shares @ points)
            spread = max(_LEAST_SPREAD, math.sqrt(shares @ np.square(points - centre)))
        return LabelScaling(centre, spread, 0.5 / spread**2)

    def encode(self, cells: Sequence[NDArray[np.float32]]) -> Labels:
        return cells[0]

    def is_present(self, labels: Labels) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(labels))

    def made_up(self, rows: int) -> Labels:
        return np.cos(np.arange(rows, dtype=np.float32))

    def losses(self, outputs: "torch.Tensor", targets: "torch.Tensor") -> "torch.Tensor":
        """Half the squared error."""
        return (outputs - targets.view(-1, 1))[:, 0].square() / 2

    def as_targets(self, outputs: "torch.Tensor") -> "torch.Tensor":
        return outputs

    def average(self, votes: Array, maths: ModuleType) -> Array:
        mean: Array = maths.mean(votes, axis=0)
        return mean

    def answers(self, outputs: Array, maths: ModuleType) -> Array:
        values: Array = self._low + (maths.clip(outputs, -1, 1) + 1) * (self.width / 2)
        return values

    def predictions(self, answers: NDArray[np.float64]) -> list[float]:
        values: list[float] = answers[:, 0].tolist()
        return values

    def wrongness(self, outputs: NDArray[np.float64], labels: Labels) -> NDArray[np.float64]:
        """Return each row's absolute error, as a fraction of the label's range."""
        return np.asarray(np.abs(outputs[:, 0].clip(-1, 1) - labels) / 2)
