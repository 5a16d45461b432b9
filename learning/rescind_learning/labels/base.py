"""The interface that each kind of label implements. Importing it does not import torch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from rescind_learning.spec.axis import Axis

if TYPE_CHECKING:
    import torch

Labels = NDArray[Any]
"""Each row's class as int64, its value in [−1, 1] as float32, or its time and its event."""
Array = TypeVar("Array", NDArray[Any], "torch.Tensor")
"""A numpy array or a torch tensor. A method that takes one gets its library as `maths`."""


class Figure(NamedTuple):
    """An estimate, with a margin of two standard deviations of the privacy noise."""

    value: float
    margin: float


class LabelColumn(NamedTuple):
    """How a column's cells are read: as numbers on an axis, or as named groups of values."""

    axis: Axis | None = None
    groups: Mapping[str, Sequence[str]] = {}
    others: int | None = None
    """The group of all values that are not listed. Without it, such a value is an error."""
    is_follow_up: bool = False
    """Whether a number above the axis is read as `BEYOND`, and not as the axis's end."""


BEYOND = 2.0


class LabelScaling(NamedTuple):
    """What makes one learning rate and one clip norm suit labels of any spread."""

    centre: float = 0.0
    gain: float = 1.0
    """The model's outputs are multiplied by the gain, and then the centre is added."""
    weight: float = 1.0
    """The factor of the loss."""


class LabelKind(ABC):
    columns: Mapping[str, LabelColumn]
    outputs: int
    """How many values the model gives for a row."""
    has_classes = False
    time_steps = 0
    """For survival: the steps of the time grid. Otherwise 0."""
    answer_name: str
    """The name of the output of an ONNX file."""
    description: str
    """What it predicts, for the model card."""

    @property
    def scores_given(self) -> int:
        """How many values a built-in model's last layer gives. A time grid's steps share one."""
        return 1 if self.time_steps else self.outputs

    @abstractmethod
    def moments(self, labels: Labels, bins: int) -> NDArray[np.float64]:
        """Return for each row the values that `scaling` needs, with an L2 norm of at most 1."""

    @abstractmethod
    def scaling(self, means: NDArray[np.float64] | None, deviation: float) -> LabelScaling:
        """Return the scaling for the means of `moments`, each with that noise, or for no data."""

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
