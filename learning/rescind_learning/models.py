"""The built-in architectures. No layer mixes examples, and none holds a buffer.

Stored models name these layers, so an architecture that was released never changes.
"""

import math
from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import nn

from rescind_learning.encoding import input_shape
from rescind_learning.network import Network, Weights
from rescind_learning.spec import Data, Model

_DEFAULT_HIDDEN = (32,)
_CLOSED = -1000.0


def outline(model: Model, data: Data) -> Network:
    """Return a network of shapes alone. It costs no memory, and cannot be run."""
    with torch.device("meta"):
        return build_network(model, data)


def layer_sizes(model: Model, data: Data) -> list[int]:
    return [len(layer) for layer in outline(model, data).layers.values()]


def close_outputs(network: Network, weights: Weights, classes: Sequence[int]) -> Weights:
    """Wipe the last layer's weights for these classes, so that no input can make them win."""
    closed = weights.copy()
    biases = closed[network.spans["output.bias"]]
    biases[list(classes)] = _CLOSED
    closed[network.spans["output.weight"]].reshape(len(biases), -1)[list(classes)] = 0
    return closed


def build_network(model: Model, data: Data) -> Network:
    shape = input_shape(data)
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    width = math.prod(shape)
    if model.kind == "cnn":
        channels, *sides = shape
        for index, filters in enumerate((16, 32), start=1):
            layers[f"conv{index}"] = nn.Conv2d(channels, filters, kernel_size=3, padding=1)
            layers[f"norm{index}"] = nn.GroupNorm(4, filters, affine=False)
            layers[f"activation{index}"] = nn.Tanh()
            if min(sides) >= 8:
                layers[f"pool{index}"] = nn.MaxPool2d(2)
                sides = [side // 2 for side in sides]
            channels = filters
        layers["grid"] = nn.AdaptiveAvgPool2d(4)
        width = channels * 4 * 4
    layers["flatten"] = nn.Flatten()
    hidden = {"logistic": (), "mlp": model.hidden or _DEFAULT_HIDDEN, "cnn": (64,)}[model.kind]
    for index, units in enumerate(hidden, start=1):
        layers[f"hidden{index}"] = nn.Linear(width, units)
        # Bounded activations keep gradients within the clip norm (Papernot et al., 2021).
        layers[f"tanh{index}"] = nn.Tanh()
        width = units
    layers["output"] = nn.Linear(width, len(data.label.classes))
    if not hidden:  # With no symmetry to break, a random start would only add noise.
        for parameter in layers["output"].parameters():
            nn.init.zeros_(parameter)
    return Network(nn.Sequential(layers))
