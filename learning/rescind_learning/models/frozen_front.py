"""Splitting off a model's frozen first layers, whose output for a row never changes."""

import copy
import math
from itertools import takewhile
from typing import cast

import numpy as np
from torch import nn

from rescind_learning.data.feature_cache import Front
from rescind_learning.models.factory import joined
from rescind_learning.models.network import Network, dropouts_in
from rescind_learning.models.scaling.layers import ScalingLayer
from rescind_learning.spec.data_spec import Data

_MOST_FEATURES = 2**16  # A larger output is about as quick to compute again as to keep.


def split_off_front(whole: Network, data: Data) -> Network:
    """Return the network behind its front, with the same weights, or itself if it has no front.

    A table has none, as training blanks its cells anew in each step.
    """
    front = [] if data.features else _frozen_layers(whole.members[0])
    if not any(
        tensor.numel() for layer in front for tensor in (*layer.parameters(), *layer.buffers())
    ):
        return whole
    layers = nn.Sequential(*front)
    shape = tuple(whole.run(layers, np.zeros((1, *data.input_shape), np.float32), ()).shape[1:])
    if not shape or math.prod(shape) > _MOST_FEATURES:
        return whole
    rests = [cast(nn.Sequential, member)[len(front) :] for member in whole.members]
    rest = joined(rests, whole.head, whole.label, whole.own_losses)
    rest.forgiving, rest.splits_by_example = whole.forgiving, whole.splits_by_example
    rest.front = Front(lambda inputs: whole.run(layers, inputs, shape).float().numpy(), shape)
    return rest


def copy_of(network: Network) -> Network:
    """Return a built-in network with trained weights of its own. It shares the frozen ones."""
    frozen = [p for p in network.module.parameters() if not p.requires_grad]
    shared = [*frozen, *(layer for member in network.members for layer in _frozen_layers(member))]
    return copy.deepcopy(network, {id(one): one for one in shared})


def _frozen_layers(module: nn.Module) -> list[nn.Module]:
    """Return the first layers that are not trained, if the module just runs its layers in turn."""
    if type(module) is not nn.Sequential or module._forward_hooks or module._forward_pre_hooks:
        return []
    return list(takewhile(_is_frozen, module))


def _is_frozen(layer: nn.Module) -> bool:
    trained = any(parameter.requires_grad for parameter in layer.parameters())
    return not (trained or isinstance(layer, ScalingLayer) or dropouts_in(layer))
