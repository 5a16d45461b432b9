"""The built-in architectures. No layer mixes examples, and none holds a buffer.

Stored models name these layers, so an architecture that was released never changes.
"""

import math
from collections import OrderedDict
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from rescind_crypto.fixed_point import pieces_of
from rescind_crypto.hashing import bind
from rescind_crypto.randomness import Keystream
from rescind_learning.encoding import input_shape
from rescind_learning.network import Network, Weights
from rescind_learning.spec import Data, Model

_DEFAULT_HIDDEN = (32,)
_CLOSED = -1000.0


class Ensemble(nn.ModuleDict):
    """The shards' models, with their probabilities averaged. A dropped one is all zero."""

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        members = list(self.values())
        voting = [m for m in members if m.get_parameter("output.weight").any()] or members
        votes = torch.stack([member(inputs).log_softmax(dim=1) for member in voting])
        return votes.logsumexp(dim=0) - math.log(len(voting))


def outline(model: Model, data: Data, shards: int = 1) -> Network:
    """Return a network of shapes alone. It costs no memory, and cannot be run."""
    with torch.device("meta"):
        return build_network(model, data, shards)


def layer_sizes(model: Model, data: Data) -> list[int]:
    return [len(layer) for layer in outline(model, data).layers.values()]


def first_weights(network: Network, seed: bytes, shard: int = 0) -> Weights:
    """Draw as torch does, within ±1/√fan-in, but so that every party gets the same bits."""
    weights = np.zeros(network.size, np.float32)
    if len(network.layers) == 1:  # With no symmetry to break, a random start would only add noise.
        return weights
    stream = Keystream(bind("first weights", seed, str(shard).encode()))
    for layer, span in network.layers.items():
        bound = np.float32(1 / math.sqrt(math.prod(network.shapes[f"{layer}.weight"][1:])))
        for piece in pieces_of(weights[span.start : span.stop]):
            draws = (stream.words(len(piece)).view(np.int32) >> 8).astype(np.float32)
            piece[:] = draws * (bound / 2**23)
    return weights


def close_outputs(
    network: Network, weights: Weights, classes: Sequence[int], *, bias: float = _CLOSED
) -> Weights:
    """Wipe the last layer's weights for these classes, so that no input can make them win."""
    closed = weights.copy()
    for layer in network.layers:
        if layer.rpartition(".")[2] == "output":
            biases = closed[network.spans[f"{layer}.bias"]]
            biases[list(classes)] = bias
            closed[network.spans[f"{layer}.weight"]].reshape(len(biases), -1)[list(classes)] = 0
    return closed


def build_network(model: Model, data: Data, shards: int = 1) -> Network:
    if shards == 1:
        return Network(_module(model, data))
    return Network(Ensemble({f"shard{shard}": _module(model, data) for shard in range(shards)}))


def _module(model: Model, data: Data) -> nn.Module:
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
    return nn.Sequential(layers)
