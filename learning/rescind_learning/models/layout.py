"""Where a model's trained weights and its scaling lie in one flat vector. It needs no torch."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rescind_learning.weights import tensors
from rescind_learning.weights.tensors import Shapes

Weights = NDArray[np.float32]
BASELINE_WEIGHT = "baseline.steps.weight"
"""For survival: what each step of the time grid adds to a row's score."""


@dataclass(frozen=True, kw_only=True)
class ModelFiles:
    """The files that a job names by digest."""

    code: bytes | None = None
    """The plug-in."""
    start: bytes | None = None
    """The initial weights."""


NO_FILES = ModelFiles()


class Layout:
    def __init__(self, shapes: Shapes, heads: Sequence[str], scaling: Collection[str] = ()) -> None:
        """`scaling` names the tensors that are not trained. In each shard, they come last."""
        self.shapes = shapes
        self.heads = heads
        """The linear layers that give the outputs: one for each shard."""
        self.spans: dict[str, slice] = {}
        """Where each tensor lies in the vector."""
        self.layers: dict[str, range] = {}
        """Where each trained layer lies: its weight and its bias together."""
        self.size = 0
        for name, shape in shapes.items():
            start, self.size = self.size, self.size + math.prod(shape)
            self.spans[name] = slice(start, self.size)
            if name not in scaling:
                layer = name.rpartition(".")[0]
                first = self.layers[layer].start if layer in self.layers else start
                self.layers[layer] = range(first, self.size)
        self.trained = sum(map(len, self.layers.values()))
        """The number of trained weights, and so the length of an update."""

    @property
    def intercepts(self) -> NDArray[np.intp]:
        """The places of the weights that shift every row's outputs alike."""
        names = [f"{head}.bias" for head in self.heads] + [BASELINE_WEIGHT]
        spans = [self.spans[name] for name in names if name in self.spans]
        return np.concatenate([np.arange(span.start, span.stop) for span in spans])

    @property
    def tensor_bytes(self) -> list[int]:
        """The size of each tensor in the file of the model's initial weights."""
        return [4 * math.prod(shape) for shape in self.shapes.values()]

    def serialise(self, weights: Weights) -> bytes:
        return tensors.serialise(weights, self.shapes)

    def parse(self, data: bytes) -> Weights:
        return tensors.parse(data, self.shapes)
