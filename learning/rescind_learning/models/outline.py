"""A model's layout from its job file, without building it or importing torch.

Plug-ins and models with frozen layers are the exception, and are built. A released architecture
never changes, and a test compares these shapes with the built modules.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from rescind_learning.labels import label_kind
from rescind_learning.models.layout import BASELINE_WEIGHT, NO_FILES, Layout, ModelFiles
from rescind_learning.models.scaling.fitting import INPUT_LAYER, Scaling
from rescind_learning.spec.data_spec import FIRST_TOKEN, Data
from rescind_learning.spec.model_spec import (
    DEFAULT_DEPTH,
    DEFAULT_WIDTH,
    SCATTERING_PATHS,
    Model,
    scattering_grid,
)

_Layers = Iterator[tuple[str, tuple[int, ...]]]


def outline(model: Model, data: Data, shards: int = 1, files: ModelFiles = NO_FILES) -> Layout:
    if model.has_frozen_layers:
        from rescind_learning.models.factory import empty_network

        return empty_network(model, data, shards, files.code)
    scaling = Scaling(model, data, scattering_width(data)) if model.has_scaling(data) else None
    fixed = scaling.shapes if scaling else {}
    shapes = {**dict(_shapes(model, data, scaling)), **fixed}
    prefixes = [f"shard{shard}." for shard in range(shards)] if shards > 1 else [""]
    return Layout(
        {prefix + name: shape for prefix in prefixes for name, shape in shapes.items()},
        [f"{prefix}output" for prefix in prefixes],
        {prefix + name for prefix in prefixes for name in fixed},
    )


def scaling_of(model: Model, data: Data, layout: Layout) -> Scaling:
    """Return the scaling of a model that has one. `layout` is that of one shard."""
    return Scaling(model, data, layout.shapes[f"{INPUT_LAYER}.centre"][0])


def scattering_width(data: Data) -> int:
    """Return how many features the scattering transform gives for an image, or 0 for other data."""
    if data.image is None:
        return 0
    return data.image.shape[0] * SCATTERING_PATHS * math.prod(scattering_grid(data.image.shape))


class Convolution(NamedTuple):
    channels: int
    filters: int
    size: int
    stride: int


def strided_convolutions(shape: tuple[int, ...]) -> tuple[list[Convolution], int]:
    """Return the CNN's convolutions, which halve an image until it is small, and their outputs."""
    channels, *sides = shape
    found: list[Convolution] = []
    while len(found) < 2 or max(sides) > 8:
        stride = 2 if found or max(sides) >= 16 else 1
        found.append(Convolution(channels, 32 if found else 16, 3 if found else 5, stride))
        channels, sides = found[-1].filters, [math.ceil(side / stride) for side in sides]
    return found, channels * math.prod(sides)


def _shapes(model: Model, data: Data, scaling: Scaling | None) -> _Layers:
    label = label_kind(data)
    if data.sequence:
        width = model.width or DEFAULT_WIDTH
        yield "token.weight", (FIRST_TOKEN + len(data.sequence.vocabulary), width)
        yield "position.weight", (data.sequence.length, width)
        yield from _transformer(width, model.depth or DEFAULT_DEPTH)
        yield from _layer("output", label.outputs, width)
        return
    if model.kind == "resnet18":
        yield from _resnet18(data.input_shape[0])
        yield from _layer("output", label.outputs, 512)
        return
    width = scaling.inputs.width if scaling else math.prod(data.input_shape)
    if model.is_pooled_cnn:
        yield from _layer("conv1", 16, data.input_shape[0], 3, 3)
        yield from _layer("conv2", 32, 16, 3, 3)
        width = 32 * 4 * 4
    elif model.kind == "cnn":
        convolutions, width = strided_convolutions(data.input_shape)
        for index, one in enumerate(convolutions, start=1):
            yield from _layer(f"conv{index}", one.filters, one.channels, one.size, one.size)
    for index, units in enumerate(model.hidden_units, start=1):
        yield from _layer(f"hidden{index}", units, width)
        width = units
    yield from _layer("output", label.scores_given, width)
    if label.time_steps:
        yield BASELINE_WEIGHT, (label.time_steps, 1)


def _transformer(width: int, depth: int) -> _Layers:
    for block in (f"blocks.{index}" for index in range(depth)):
        yield from _layer(f"{block}.norm1", width)
        yield from _layer(f"{block}.attend", 3 * width, width)
        yield from _layer(f"{block}.merge", width, width)
        yield from _layer(f"{block}.norm2", width)
        yield from _layer(f"{block}.expand", 2 * width, width)
        yield from _layer(f"{block}.contract", width, 2 * width)
    yield from _layer("norm", width)


def _resnet18(channels: int) -> _Layers:
    yield "conv1.weight", (64, channels, 7, 7)
    yield from _layer("bn1", 64)
    inputs = 64
    for stage, filters in enumerate((64, 128, 256, 512), start=1):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            yield f"{block}.conv1.weight", (filters, inputs, 3, 3)
            yield from _layer(f"{block}.bn1", filters)
            yield f"{block}.conv2.weight", (filters, filters, 3, 3)
            yield from _layer(f"{block}.bn2", filters)
            if inputs != filters:
                yield f"{block}.downsample.0.weight", (filters, inputs, 1, 1)
                yield from _layer(f"{block}.downsample.1", filters)
            inputs = filters


def _layer(name: str, *weight: int) -> _Layers:
    yield f"{name}.weight", weight
    yield f"{name}.bias", weight[:1]
