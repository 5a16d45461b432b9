"""The interface that each kind of label implements. Importing it does not import torch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import torch

Labels = NDArray[Any]
"""Each row's class as int64, or for regression its value in [−1, 1] as float32."""
Array = TypeVar("Array", NDArray[Any], "torch.Tensor")
"""A numpy array or a torch tensor. A method that takes one gets its library as `maths`."""


class Figure(NamedTuple):
    """An estimate, with a margin of two standard deviations of the privacy noise."""

    value: float
    margin: float


class Scores(NamedTuple):
    """The figure that applies to the kind of label. The other is None."""

    accuracy: Figure | None = None
    error: Figure | None = None


class LabelColumn(NamedTuple):
    """How a column's cells are read: as numbers within a range, or as named groups of values."""

    range: tuple[float, float] | None
    groups: Mapping[str, Sequence[str]]


class LabelKind(ABC):
    columns: Mapping[str, LabelColumn]
    outputs: int
    """How many values the model gives for a row."""
    metric: str
    """The name of its main figure of quality."""
    answer_name: str
    """The name of the output of an ONNX file."""
    description: str
    """What it predicts, for the model card."""

    @abstractmethod
    def encode(self, cells: Sequence[NDArray[np.float32]]) -> Labels:
        """Return the labels, from each column's cells. A missing cell is NaN."""

    @abstractmethod
    def is_present(self, labels: Labels) -> NDArray[np.bool_]:
        """Return which rows have a label."""

    @abstractmethod
    def made_up(self, rows: int) -> Labels:
        """Return synthetic labels, for testing a model without data."""

    @abstractmethod
    def losses(self, outputs: "torch.Tensor", targets: "torch.Tensor") -> "torch.Tensor":
        """Return each row's loss."""

    @abstractmethod
    def as_targets(self, outputs: "torch.Tensor") -> "torch.Tensor":
        """Return the targets with which another model learns to give these outputs."""

    @abstractmethod
    def average(self, votes: Array, maths: ModuleType) -> Array:
        """Combine the outputs of several shards' models, which lie along the first axis."""

    @abstractmethod
    def answers(self, outputs: Array, maths: ModuleType) -> Array:
        """Turn a model's outputs into what a user reads."""

    @abstractmethod
    def predictions(self, answers: NDArray[np.float64]) -> list[str] | list[float]:
        """Return one prediction for each row. A row of NaN gets an empty name, or NaN."""

    @abstractmethod
    def wrongness(self, outputs: NDArray[np.float64], labels: Labels) -> NDArray[np.float64]:
        """Return how wrong each row's outputs are, from 0 to 1."""

    @abstractmethod
    def scores(self, rightness: Figure | None) -> Scores:
        """Convert the mean of 1 − `wrongness` to this kind's metric."""
