"""Each example's own gradient: its norm, and sums with a factor for each example.

Common layers take one backward pass (`one_pass`), and every other goes through Opacus (`hooks`).
A module that neither can split by example is run on one at a time (`singly`).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from rescind_learning.gradients import hooks, one_pass, singly
from rescind_learning.gradients.factors import LayerGradients, Picks
from rescind_learning.losses import Lot
from rescind_learning.network import Network, Weights

_VALUES_AT_ONCE = 2**24


class ExampleGradients:
    """Those of a few examples, over the trained weights, in the order of the vector."""

    def __init__(self, layers: list[LayerGradients]) -> None:
        squares = torch.stack([layer.squared_norms() for layer in layers], dim=1)
        # One that is not finite counts as zero, because an error would tell who was in the batch.
        self._finite = None if squares.sum().isfinite() else squares.sum(dim=1).isfinite()
        if self._finite is not None:
            layers = [layer.only(self._finite) for layer in layers]
            squares[~self._finite] = 0
        self._layers = layers
        self.squared_norms = squares
        """In float64, with a row for each example and a column for each layer."""

    def weighted_sum(self, factors: torch.Tensor) -> torch.Tensor:
        factors = (factors if self._finite is None else factors[self._finite]).float()
        # Below this, float32 may round a factor up by half or more.
        factors = factors.where(factors >= torch.finfo(torch.float32).tiny, 0)
        return torch.cat([part for layer in self._layers for part in layer.weighted_sum(factors)])


def example_gradients(
    network: Network, weights: Weights, lot: Lot, trained: NDArray[np.intp] | None = None
) -> Iterator[tuple[Lot, ExampleGradients]]:
    """Yield them a few rows at a time. `trained` picks the weights, in ascending order."""
    network.use(weights)
    picks = _picks(network, trained)
    fast = one_pass.applies(network, picks)
    formed = sum(len(network.layers[name]) for name in picks)
    if fast:
        formed = one_pass.most_formed(network, picks)
    for part in lot.to(network.device).split(max(1, _VALUES_AT_ONCE // max(1, formed))):
        together = None
        if network.splits_by_example:
            with network.forgiving_errors(), network.dropping_out():
                together = (one_pass if fast else hooks).layer_gradients(network, part, picks)
        if together is not None:
            yield part, ExampleGradients(together)
            continue
        for example in part.split(1):  # So that one on which the module fails takes no other along.
            alone = None
            with network.forgiving_errors(), network.dropping_out():
                alone = singly.layer_gradients(network, example, picks)
            if alone is not None:
                yield example, ExampleGradients(alone)


@dataclass(frozen=True, kw_only=True)
class GradientSum:
    """The work of a step that can be shared out: it draws nothing, and adds no noise."""

    network: Network
    weights: Weights
    clip_norm: float | None
    """For each example. None in a job without privacy, or where the whole update is clipped."""
    trained: NDArray[np.intp] | None = None

    def add(self, lot: Lot, *, to: NDArray[np.float64]) -> None:
        if self.clip_norm is None:
            to += self._plain(lot.to(self.network.device))
            return
        for part, gradients in example_gradients(self.network, self.weights, lot, self.trained):
            norms = gradients.squared_norms.sum(dim=1).sqrt()
            # A class's weight comes after the clipping, which would otherwise undo it.
            factors = part.emphasis * self.clip_norm / norms.clamp(min=self.clip_norm)
            to += gradients.weighted_sum(factors).numpy(force=True)

    def _plain(self, lot: Lot) -> NDArray[np.float32]:
        network = self.network
        network.use(self.weights)
        with network.dropping_out():
            layers = singly.summed(network, lot, _picks(network, self.trained), lot.emphasis)
        return torch.cat(layers).nan_to_num(0, 0, 0).numpy(force=True)


def _picks(network: Network, trained: NDArray[np.intp] | None) -> Picks:
    if trained is None:
        return dict.fromkeys(network.layers)
    picks: Picks = {}
    for name, span in network.layers.items():
        inside = trained[slice(*np.searchsorted(trained, [span.start, span.stop]))] - span.start
        if len(inside):
            whole = len(inside) == len(span)
            picks[name] = None if whole else torch.from_numpy(inside).to(network.device)
    return picks
