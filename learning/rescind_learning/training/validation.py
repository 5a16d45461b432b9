"""Checking on synthetic inputs that DP-SGD can train a plug-in. Every party does this itself.

It catches mistakes. Malicious code can pass, and is stopped only by reading it before allowing it.
"""

from collections.abc import Iterator
from functools import partial

import torch
from torch import nn

from rescind_core.errors import InputError
from rescind_learning.labels import label_kind
from rescind_learning.models import plugin_modules
from rescind_learning.models.factory import build_network
from rescind_learning.models.layout import ModelFiles, Weights
from rescind_learning.models.network import Network
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.model_spec import Model
from rescind_learning.training.grad_sample import GradientSum
from rescind_learning.training.losses import Batch
from rescind_learning.training.reproducibility import require_reproducible
from rescind_learning.training.trial import extreme_inputs, made_up_inputs, try_rows, with_labels

_ROWS = 3
_ROWS_OVER_THE_RANGE = 64
_UNCLIPPED = 1e30


def require_trainable(model: Model, data: Data, files: ModelFiles) -> None:
    """Refuse a plug-in that mixes examples, fails on valid inputs, or is not reproducible."""
    if model.plugin is None:
        return
    network = build_network(model, data, files=files)
    problems = list(_unsupported_layers(network, model))
    if not problems:
        with plugin_modules.blamed(model.plugin):
            problems = list(_layers_that_mix_examples(network, data))
    if problems:
        layers = dict(network.module.named_modules())
        listed = (
            f"\n  {name or 'the module itself'} ({type(layers[name]).__name__}): {why}"
            for name, why in problems
        )
        raise InputError(
            f"DP-SGD cannot train these layers of {model.plugin.name!r}:{''.join(listed)}",
            "Replace them in the plug-in, and put its new SHA-256 in model.plugin.sha256.",
        )
    inputs = torch.cat([extreme_inputs(data), made_up_inputs(data, _ROWS_OVER_THE_RANGE)])
    with plugin_modules.blamed(model.plugin):
        try_rows(network, _perturbed_weights(network), with_labels(inputs, data))
    require_reproducible(model.plugin, files.code, data)


def splits_by_example(network: Network, data: Data) -> bool:
    """Return whether whole batches give each example the gradient that it has alone."""
    weights, dropouts = _perturbed_weights(network), network.dropouts
    try:
        for rows in (2, _ROWS):  # An axis that is not the batch's may have one of these lengths.
            batch = _made_up_batch(data, rows)
            network.dropouts = dropouts
            _summed(network, weights, batch, _UNCLIPPED)
            network.dropouts = []
            ours, true = (_summed(network, weights, batch, clip) for clip in (_UNCLIPPED, None))
            for span in map(network.spans.__getitem__, network.parameters):
                if (ours - true)[span].norm() > 1e-3 * true[span].norm() + 1e-6 * true.norm():
                    return False
    except Exception:
        return False
    finally:
        network.dropouts = dropouts
    return True


def _unsupported_layers(network: Network, model: Model) -> Iterator[tuple[str, str]]:
    for name, layer in network.module.named_modules():
        trained = any(p.requires_grad for p in layer.parameters(recurse=False))
        batch_norm = isinstance(layer, nn.modules.batchnorm._BatchNorm)
        tracks = getattr(layer, "track_running_stats", False)
        fixed = tracks and model.pretrained and not trained
        if (batch_norm or tracks) and not fixed:
            yield name, "it mixes examples. Use GroupNorm, or freeze it with pretrained weights"
        elif getattr(layer, "max_norm", None):
            yield name, "with max_norm, one example changes the weights for the others"
        elif any(p.dtype != torch.float32 for p in layer.parameters(recurse=False)):
            yield name, "its weights are not float32"


def _layers_that_mix_examples(network: Network, data: Data) -> Iterator[tuple[str, str]]:
    network.use(weights := _perturbed_weights(network))
    batch = _made_up_batch(data, _ROWS)
    before = {name: tensor.clone() for name, tensor in network.module.named_buffers()}
    together = _layer_outputs(network, batch.inputs)
    for name, tensor in network.module.named_buffers():
        if not torch.equal(tensor, before[name]):
            yield name.rpartition(".")[0], "it keeps statistics of the examples that it has seen"
    for row, example in enumerate(batch.split(1)):
        alone = _layer_outputs(network, example.inputs)
        if (shape := network.module(example.inputs).shape) != (1, label_kind(data).outputs):
            raise TypeError(f"for 1 row it gives the shape {tuple(shape)}")
        differing = [
            name
            for name, output in together.items()
            if name in alone and output.shape[1:] == alone[name].shape[1:]
            if (output[row] - alone[name][0]).norm() > 1e-4 * (1 + output[row].norm())
        ]
        if "" in differing:
            yield differing[0], "its output for one example depends on the others, or on chance"
            return
    _summed(network, weights, example, None)


def _perturbed_weights(network: Network) -> Weights:
    """Return the weights plus a little noise. Weights of zero would hide the layers before them."""
    return (torch.from_numpy(network.current()) + 0.02 * torch.randn(network.size)).numpy()


def _made_up_batch(data: Data, rows: int) -> Batch:
    return with_labels(made_up_inputs(data, rows), data)


def _summed(
    network: Network, weights: Weights, batch: Batch, clip_norm: float | None
) -> torch.Tensor:
    total = torch.zeros(network.trained, dtype=torch.float64)
    GradientSum(network=network, weights=weights, clip_norm=clip_norm).add(batch, to=total.numpy())
    return total


def _layer_outputs(network: Network, inputs: torch.Tensor) -> dict[str, torch.Tensor]:
    """Return each layer's output that has a row for each example, in the order of computation."""
    outputs: dict[str, torch.Tensor] = {}

    def note(name: str, _: nn.Module, __: object, output: object) -> None:
        output = output[0] if isinstance(output, tuple) else output
        if isinstance(output, torch.Tensor) and output.shape[:1] == inputs.shape[:1]:
            outputs[name] = output.double().clone()

    layers = network.module.named_modules()
    hooks = [layer.register_forward_hook(partial(note, name)) for name, layer in layers]
    with torch.no_grad():
        network.module(inputs)
    for hook in hooks:
        hook.remove()
    return outputs
