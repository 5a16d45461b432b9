"""Whether a plug-in is the same model in every process that builds it and loads its weights."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import torch
from torch import nn

from rescind_core.errors import InputError
from rescind_learning.labels import label_kind
from rescind_learning.models import plugin_modules
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.model_spec import Plugin
from rescind_learning.training.trial import made_up_inputs

_ROWS = 8


def require_reproducible(plugin: Plugin, code: bytes | None, data: Data) -> None:
    """Refuse a plug-in whose outputs depend on random values that are not saved with its weights.

    Its file may draw them when it is imported or when it builds, and may seed the generator at
    either point. So it is built three times: twice from one import, and once from another.
    """
    first = plugin_modules.build(plugin, code, data)
    with torch.no_grad():
        for parameter in first.parameters():  # Weights of zero would hide what comes before them.
            parameter.add_(0.02 * torch.randn_like(parameter))
    for afresh in (False, True):
        other = plugin_modules.build(plugin, code, data, afresh=afresh)
        with plugin_modules.blamed(plugin):
            other.load_state_dict(first.state_dict())
        ours, theirs = (_outputs(module, data) for module in (first, other))
        if not torch.allclose(ours, theirs, rtol=1e-4, atol=1e-6, equal_nan=True):
            culprits = ", ".join(map(repr, _differing(first, other))) or "a value that it uses"
            raise InputError(
                f"The plug-in {plugin.name!r} would be another model in every process: {culprits} "
                "is not in its state_dict, and differs from one build to the next.",
                "Keep it with register_buffer, without persistent=False, and retrain the model.",
            )


def _outputs(module: nn.Module, data: Data) -> torch.Tensor:
    """Return outputs for synthetic rows, with NaN where the module raises.

    Such an error is tolerated, because a stored model may still work on other rows.
    """
    outputs = torch.full((_ROWS, label_kind(data).outputs), torch.nan)
    for row, example in enumerate(made_up_inputs(data, _ROWS)):
        with suppress(Exception), torch.no_grad():
            outputs[row] = module(example[None])[0]
    return outputs


def _differing(first: nn.Module, other: nn.Module) -> Iterator[str]:
    ours, theirs = _arrays(first), _arrays(other)
    return (name for name in ours if name not in theirs or not ours[name].equal(theirs[name]))


def _arrays(module: nn.Module) -> dict[str, torch.Tensor]:
    """Return the buffers, and the tensors and NumPy arrays that are plain attributes."""
    found = dict(module.named_buffers())
    for place, layer in module.named_modules():
        for name, value in vars(layer).items():
            numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
            if numeric or isinstance(value, torch.Tensor):
                found[f"{place}.{name}".lstrip(".")] = torch.as_tensor(value)
    return found
