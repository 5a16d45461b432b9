"""Running a trained linear, additive or MLP model with numpy, so that it need not import torch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rescind_learning.labels import label_kind
from rescind_learning.models.layout import BASELINE_WEIGHT, Layout, Weights
from rescind_learning.models.outline import outline, scaling_of
from rescind_learning.models.scaling.fitting import INPUT_LAYER, OUTPUT_LAYER, Scaling
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.model_spec import Model

Values = NDArray[np.float32]


@dataclass(frozen=True)
class Member:
    """One shard's model. Without shards, it is the whole model."""

    tensors: dict[str, Values]
    scaling: Scaling | None

    def scaled(self, inputs: Values) -> Values:
        """Return the rows as the first trained layer gets them."""
        rows = inputs.reshape(len(inputs), math.prod(inputs.shape[1:]))
        if self.scaling is None:
            return rows
        own = {n.partition(".")[2]: t for n, t in self.tensors.items() if n.startswith(INPUT_LAYER)}
        return self.scaling.inputs.apply(rows, own, np)

    def outputs(self, inputs: Values) -> Values:
        values, tensors = self.scaled(inputs), self.tensors
        for layer in (name.removesuffix(".bias") for name in tensors if name.endswith(".bias")):
            values = values @ tensors[f"{layer}.weight"].T + tensors[f"{layer}.bias"]
            values = values if layer == "output" else np.tanh(values)
        if BASELINE_WEIGHT in tensors:
            values = values + tensors[BASELINE_WEIGHT].T
        if self.scaling:
            values = tensors[f"{OUTPUT_LAYER}.centre"] + tensors[f"{OUTPUT_LAYER}.gain"] * values
        return values


class DenseModel:
    def __init__(self, model: Model, data: Data, weights: Weights) -> None:
        layout, self._label = outline(model, data), label_kind(data)
        low, high = data.label.range or (-1, 1)
        self.unit = (high - low) / 2
        """What an output of 1 is in the label's own unit."""
        self.scaling = scaling_of(model, data, layout) if model.has_scaling(data) else None
        members = [
            Member(dict(_tensors(layout, own)), self.scaling)
            for own in weights.reshape(-1, layout.size)
        ]
        # A dropped shard is all zero, and has no vote.
        self.voters = [
            member
            for member in members
            if any(member.tensors[f"output.{part}"].any() for part in ("weight", "bias"))
        ] or members

    def outputs(self, inputs: Values) -> Values:
        """Return the same as `Network.outputs`. A test compares the two."""
        votes = [voter.outputs(inputs) for voter in self.voters]
        return votes[0] if len(votes) == 1 else self._label.average(np.stack(votes), np)


def _tensors(layout: Layout, weights: Weights) -> Iterator[tuple[str, Values]]:
    return (
        (name, weights[span].reshape(layout.shapes[name])) for name, span in layout.spans.items()
    )
