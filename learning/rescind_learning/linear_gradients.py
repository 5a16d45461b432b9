"""Each example's gradient in a stack of linear layers, without ever forming it.

For one example, a layer's gradient is the outer product of the layer's input and the gradient at
its output (Goodfellow, 2015). Norms and clipped sums follow from those, after one backward pass.
"""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from rescind_learning.losses import Targets
from rescind_learning.network import Network, Weights
from rescind_learning.persons import Examples

_ROWS_AT_ONCE = 1024


def applies(network: Network) -> bool:
    """Say whether the network flattens each example, and then has only linear layers and tanh."""
    if type(network.module) is not nn.Sequential:
        return False
    first, *rest = network.module
    return type(first) is nn.Flatten and all(
        type(layer) is nn.Tanh or (type(layer) is nn.Linear and layer.bias is not None)
        for layer in rest
    )


class Factors:
    """The gradients of a few examples, over the trained weights. Those not finite are zero."""

    def __init__(
        self, layers: list[tuple[torch.Tensor, torch.Tensor]], masks: list[torch.Tensor] | None
    ) -> None:
        finite = torch.stack([(a.sum(1) + g.sum(1)).isfinite() for a, g in layers]).all(dim=0)
        for inputs, outputs in layers:
            inputs[~finite], outputs[~finite] = 0, 0
        self._layers, self._masks = layers, masks

    def squared_norms(self) -> torch.Tensor:
        """Return a row for each example, and a column for each layer."""
        columns = []
        for index, (inputs, outputs) in enumerate(self._layers):
            if self._masks is None:
                reach = torch.linalg.vector_norm(inputs, dim=1, keepdim=True).square() + 1
            else:
                mask, units = self._masks[index], outputs.shape[1]
                reach = inputs.square() @ mask[:-units].view(units, -1).T + mask[-units:]
            columns.append((outputs.square() * reach).sum(dim=1))
        return torch.stack(columns, dim=1)

    def weighted_sum(self, factors: torch.Tensor) -> torch.Tensor:
        """Return a vector over all weights. The caller picks out the trained ones."""
        parts = []
        for inputs, outputs in self._layers:
            scaled = outputs * factors[:, None]
            parts += [(scaled.T @ inputs).flatten(), scaled.sum(dim=0)]
        return torch.cat(parts)


def example_factors(
    network: Network,
    weights: Weights,
    batch: Examples,
    targets: Targets,
    trained: NDArray[np.intp] | None = None,
) -> Iterator[Factors]:
    wanted, masks = targets(batch), None
    network.use(weights)
    if trained is not None:
        mask = torch.zeros(network.size, dtype=torch.float64)
        mask[trained] = 1
        masks = [mask[span.start : span.stop] for span in network.layers.values()]
    for start in range(0, len(batch), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        values, inputs, outputs = torch.from_numpy(batch.inputs[part]), [], []
        for layer in network.module.children():
            before, values = values, layer(values)
            if isinstance(layer, nn.Linear):
                inputs.append(before.detach().double())
                outputs.append(values)
        loss = nn.functional.cross_entropy(values, wanted[part], reduction="sum")
        gradients = (gradient.double() for gradient in torch.autograd.grad(loss, outputs))
        yield Factors(list(zip(inputs, gradients, strict=True)), masks)
