"""The models that are a stack of layers: linear, additive, MLP, CNN and scattering."""

import math
from collections import OrderedDict

import torch
from torch import nn

from rescind_learning.labels import label_kind
from rescind_learning.models.architectures.scattering import Scattering
from rescind_learning.models.outline import scattering_width, strided_convolutions
from rescind_learning.models.scaling.fitting import INPUT_LAYER, OUTPUT_LAYER, Scaling
from rescind_learning.models.scaling.layers import InputScaling, OutputScaling
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.model_spec import Model

Layers = OrderedDict[str, nn.Module]


class _Baseline(nn.Module):
    """Adds a row's one score to each step's own log-odds: the hazards have proportional odds."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = nn.Linear(1, steps, bias=False)
        nn.init.zeros_(self.steps.weight)

    def forward(self, scores: torch.Tensor) -> torch.Tensor:
        return torch.add(scores, self.steps(torch.ones_like(scores)))


def stack(model: Model, data: Data) -> nn.Module:
    layers: Layers = OrderedDict()
    width = math.prod(data.input_shape)
    if model.is_pooled_cnn:
        channels, *sides = data.input_shape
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
    elif model.kind == "cnn":
        convolutions, width = strided_convolutions(data.input_shape)
        for index, one in enumerate(convolutions, start=1):
            layers[f"conv{index}"] = nn.Conv2d(*one, padding=one.size // 2)
            layers[f"norm{index}"] = nn.GroupNorm(4, one.filters, affine=False)
            layers[f"activation{index}"] = nn.Tanh()
    elif model.kind == "scattering":
        layers["scattering"], width = Scattering(data.input_shape), scattering_width(data)
    layers["flatten"] = nn.Flatten()
    return with_head(layers, width, model, data)


def with_head(layers: Layers, width: int, model: Model, data: Data) -> nn.Module:
    """Return the layers, which give `width` values, followed by the model's dense layers."""
    scaling = Scaling(model, data, width) if model.has_scaling(data) else None
    if scaling:
        layers[INPUT_LAYER], width = InputScaling(scaling), scaling.inputs.width
    for index, units in enumerate(model.hidden_units, start=1):
        layers[f"hidden{index}"] = nn.Linear(width, units)
        # Bounded activations keep gradients within the clip norm (Papernot et al., 2021).
        layers[f"tanh{index}"] = nn.Tanh()
        width = units
    label = label_kind(data)
    layers["output"] = nn.Linear(width, label.scores_given)
    if label.time_steps:
        layers["baseline"] = _Baseline(label.time_steps)
    if scaling:
        layers[OUTPUT_LAYER] = OutputScaling(scaling)
    return nn.Sequential(layers)
