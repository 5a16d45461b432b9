"""Per-example gradients from Opacus, which computes them in full for any layer."""

import warnings

import torch

from rescind_learning.models.network import Network
from rescind_learning.training.grad_sample.factors import Formed, LayerGradients, Picks
from rescind_learning.training.losses import Batch

# Opacus's hooks read the gradient of a layer's output, which is just what torch warns of.
warnings.filterwarnings("ignore", "Full backward hook is firing", UserWarning)
warnings.filterwarnings("ignore", "There is a performance drop because", UserWarning)


def layer_gradients(network: Network, batch: Batch, picks: Picks) -> list[LayerGradients]:
    from opacus import GradSampleModule  # Slow to import, and common layers do not need it.

    with network.only_training(picks) as parameters:
        # Strict mode refuses every buffer, and a network here has none that a pass changes.
        hooked = GradSampleModule(network.module, loss_reduction="sum", strict=False)
        # Opacus watches only layers in training mode. Their children stay as they are.
        owners = [
            layer
            for layer in network.module.modules()
            if any(p.requires_grad for p in layer.parameters(recurse=False))
        ]
        try:
            for layer in owners:
                layer.training = True
            batch.losses(network, hooked(batch.inputs)).sum().backward()  # type: ignore[no-untyped-call]
            rows = torch.cat([_rows_of(p, len(batch.inputs)) for p in parameters], dim=1)
        finally:
            for layer in owners:
                layer.training = False
            hooked.zero_grad(set_to_none=True)
            hooked.to_standard_module()
    examples = Formed(rows).joined(batch.rows_each).rows
    layers = examples.split_with_sizes([len(network.layers[name]) for name in picks], dim=1)
    return [Formed(layer).at(picked) for layer, picked in zip(layers, picks.values(), strict=True)]


def _rows_of(parameter: torch.Tensor, examples: int) -> torch.Tensor:
    rows: torch.Tensor | None = parameter.grad_sample  # type: ignore[attr-defined]
    if rows is None:  # The pass did not use it.
        return parameter.new_zeros(examples, parameter.numel())
    if len(rows) != examples:
        raise ValueError("a layer's input does not have a row for each example")
    return rows.reshape(examples, -1)
