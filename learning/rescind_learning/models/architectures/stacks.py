"""Logistic regression, the MLP and the small CNN."""

import math
from collections import OrderedDict

from torch import nn

from rescind_learning.labels import label_kind
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.model_spec import Model


def stack(model: Model, data: Data) -> nn.Module:
    shape = data.input_shape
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
    for index, units in enumerate(model.hidden_units, start=1):
        layers[f"hidden{index}"] = nn.Linear(width, units)
        # Bounded activations keep gradients within the clip norm (Papernot et al., 2021).
        layers[f"tanh{index}"] = nn.Tanh()
        width = units
    layers["output"] = nn.Linear(width, label_kind(data).outputs)
    return nn.Sequential(layers)
