"""Running a trained logistic model or MLP with numpy, so that predicting need not import torch."""

import math

import numpy as np
from numpy.typing import NDArray

from rescind_learning.labels.base import LabelKind
from rescind_learning.models.layout import Layout, Weights
from rescind_learning.spec.model_spec import Model


def is_dense(model: Model) -> bool:
    return model.kind in ("logistic", "mlp") and not model.frozen


def dense_outputs(
    layout: Layout, weights: Weights, label: LabelKind, inputs: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return the same as `Network.outputs`. A test compares the two."""
    votes, voters = [], []
    values = rows = inputs.reshape(len(inputs), math.prod(inputs.shape[1:]))
    for layer, span in layout.layers.items():
        matrix = weights[layout.spans[f"{layer}.weight"]].reshape(layout.shapes[f"{layer}.weight"])
        values = values @ matrix.T + weights[layout.spans[f"{layer}.bias"]]
        if layer not in layout.heads:
            values = np.tanh(values)
            continue
        votes.append(values)
        if weights[span.start : span.stop].any():  # A dropped shard is all zero, and has no vote.
            voters.append(values)
        values = rows
    return votes[0] if len(votes) == 1 else label.average(np.stack(voters or votes), np)
