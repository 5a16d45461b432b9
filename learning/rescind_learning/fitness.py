"""Whether DP-SGD can train a plug-in. Coordinator and silos each try it, on made-up inputs.

This catches mistakes. Against code that means harm, only reading it before it is allowed helps.
"""

from collections.abc import Iterator
from functools import partial

import torch
from torch import nn

from rescind_crypto.errors import InputError
from rescind_learning import plugins
from rescind_learning.data_spec import Data
from rescind_learning.gradients import GradientSum
from rescind_learning.losses import Lot
from rescind_learning.model_spec import Model
from rescind_learning.models import FIRST_TOKEN, Parts, build_network
from rescind_learning.network import Network

_ROWS = 3
_UNCLIPPED = 1e30
_RECURRENT = "Opacus cannot split its gradient by example. Use its counterpart from opacus.layers"


def require_fit(model: Model, data: Data, parts: Parts) -> None:
    if model.plugin is None:
        return
    network = build_network(model, data, parts=parts)
    problems = list(_by_kind(network, model))
    if not problems:
        with plugins.blamed(model.plugin):
            problems = list(_by_trial(network, data))
    if problems:
        layers = dict(network.module.named_modules())
        listed = (
            f"\n  {name or 'the module itself'} ({type(layers[name]).__name__}): {why}"
            for name, why in problems
        )
        raise InputError(
            f"DP-SGD cannot train these layers of {model.plugin.name!r}:{''.join(listed)}",
            "Replace them in the plug-in, and put its new SHA-256 in the job.",
        )


def made_up_inputs(data: Data, rows: int) -> torch.Tensor:
    if data.sequence:
        tokens = FIRST_TOKEN + len(data.sequence.vocabulary)
        return torch.randint(tokens, (rows, *data.input_shape)).float()
    return torch.rand(rows, *data.input_shape)


def _by_kind(network: Network, model: Model) -> Iterator[tuple[str, str]]:
    for name, layer in network.module.named_modules():
        trained = any(p.requires_grad for p in layer.parameters(recurse=False))
        batch_norm = isinstance(layer, nn.modules.batchnorm._BatchNorm)
        tracks = getattr(layer, "track_running_stats", False)
        fixed = tracks and model.pretrained and not trained
        if (batch_norm or tracks) and not fixed:
            yield name, "it mixes examples. Use GroupNorm, or freeze it with pretrained weights"
        elif trained and isinstance(layer, nn.RNNBase | nn.MultiheadAttention):
            yield name, _RECURRENT
        elif getattr(layer, "max_norm", None):
            yield name, "with max_norm, one example changes the weights for the others"
        elif any(p.dtype != torch.float32 for p in layer.parameters(recurse=False)):
            yield name, "its weights are not float32"


def _by_trial(network: Network, data: Data) -> Iterator[tuple[str, str]]:
    # Weights of zero would hide what comes before them.
    weights = network.current() + 0.02 * torch.randn(network.size).numpy()
    network.use(weights)
    inputs, others = made_up_inputs(data, _ROWS), made_up_inputs(data, _ROWS - 1)
    before = {name: tensor.clone() for name, tensor in network.module.named_buffers()}
    first = _first_rows(network, inputs)
    beside_others = _first_rows(network, torch.cat([inputs[:1], others]))
    for name, tensor in network.module.named_buffers():
        if not torch.equal(tensor, before[name]):
            yield name.rpartition(".")[0], "it keeps statistics of the examples that it has seen"
    differing = [n for n in first if not torch.allclose(first[n], beside_others[n], atol=1e-5)]
    if "" in differing:
        yield differing[0], "its output for one example depends on the others, or on chance"
        return

    wanted = torch.randint(data.outputs, (_ROWS,)) if data.label.classes else torch.rand(_ROWS)
    lot, network.dropouts = Lot(inputs, wanted, torch.arange(1.0, _ROWS + 1)), []
    by_example, plain = torch.zeros(2, network.size, dtype=torch.float64)
    for clip_norm, total in ((_UNCLIPPED, by_example), (None, plain)):
        work = GradientSum(network=network, weights=weights, clip_norm=clip_norm)
        work.add(lot, to=total.numpy())
    for name, span in network.layers.items():
        ours, true = by_example[span.start : span.stop], plain[span.start : span.stop]
        if (ours - true).norm() > 1e-2 * true.norm() + 1e-5 * plain.norm():
            yield name, "its gradient cannot be split by example. Call it as a layer, batch first"


def _first_rows(network: Network, inputs: torch.Tensor) -> dict[str, torch.Tensor]:
    """Return each layer's output for the first example, in the order in which they end."""
    rows: dict[str, torch.Tensor] = {}

    def note(name: str, _: nn.Module, __: object, output: object) -> None:
        if isinstance(output, torch.Tensor) and output.shape[:1] == inputs.shape[:1]:
            rows[name] = output[0].clone()

    layers = network.module.named_modules()
    hooks = [layer.register_forward_hook(partial(note, name)) for name, layer in layers]
    with torch.no_grad():
        network.module(inputs)
    for hook in hooks:
        hook.remove()
    return rows
