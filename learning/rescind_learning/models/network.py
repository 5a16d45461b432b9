"""A torch module whose weights are one flat vector in memory, and safetensors on disk.

The vector has only the trainable weights. Frozen layers and buffers keep their initial values under
every strategy, and so are never part of an update.
"""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import AcceleratorError, nn

from rescind_learning.data.persons import rows_at_once
from rescind_learning.labels.base import LabelKind
from rescind_learning.models import memory
from rescind_learning.models.layout import Layout, Weights

_DROPPING_OUT = (nn.modules.dropout._DropoutNd, nn.RNNBase, nn.MultiheadAttention)

log = logging.getLogger(__name__)


class Network(Layout):
    def __init__(
        self, module: nn.Module, label: LabelKind, heads: Sequence[str] = ("output",)
    ) -> None:
        # A layer in training mode may keep statistics of a batch, so only dropout uses that mode.
        self.module = module.eval()
        self.label = label
        self.parameters = {n: p for n, p in module.named_parameters() if p.requires_grad}
        super().__init__({name: tuple(p.shape) for name, p in self.parameters.items()}, heads)

        self.dropouts = [layer for layer in module.modules() if isinstance(layer, _DROPPING_OUT)]
        self.splits_by_example = True
        """Whether a batch's gradient can be split by example, as that of any built-in model can."""
        self.forgiving = False
        """Whether to skip a row on which the module raises. An error would reveal that row."""
        self._has_warned = False
        everywhere = list(module.named_parameters(remove_duplicate=False))
        self.ties_weights = sum(p.requires_grad for _, p in everywhere) > len(self.parameters)

    @property
    def tensor_bytes(self) -> list[int]:
        """The size of each tensor in the initial weights, with frozen layers and buffers."""
        return [tensor.nbytes for tensor in self.module.state_dict().values()]

    @property
    def members(self) -> list[nn.Module]:
        """Each shard's module."""
        return list(self.module.children()) if len(self.heads) > 1 else [self.module]

    @property
    def device(self) -> torch.device:
        return next(iter(self.parameters.values())).device

    def current(self) -> Weights:
        """Return the weights that the module holds."""
        return nn.utils.parameters_to_vector(self.parameters.values()).numpy(force=True)

    def use(self, weights: Weights) -> None:
        vector = torch.tensor(weights, device=self.device)
        nn.utils.vector_to_parameters(vector, self.parameters.values())

    @contextmanager
    def only_training(self, layers: Collection[str]) -> Iterator[list[nn.Parameter]]:
        """Freeze all but these layers inside the block, and yield their parameters.

        Autograd then keeps nothing for the layers before them.
        """
        trained = {name: name.rpartition(".")[0] in layers for name in self.parameters}
        try:
            for name, parameter in self.parameters.items():
                parameter.requires_grad = trained[name]
            yield [parameter for name, parameter in self.parameters.items() if trained[name]]
        finally:
            for parameter in self.parameters.values():
                parameter.requires_grad = True

    @contextmanager
    def dropping_out(self) -> Iterator[None]:
        try:
            for layer in self.dropouts:
                layer.training = True
            yield
        finally:
            for layer in self.dropouts:
                layer.training = False

    def logits(self, weights: Weights, inputs: NDArray[np.float32]) -> torch.Tensor:
        """Return logits that are finite for any input, as an error could reveal a person's row."""
        return self.outputs(weights, inputs).nan_to_num()

    def outputs(self, weights: Weights, inputs: NDArray[np.float32]) -> torch.Tensor:
        """Return what the module gives, with NaN for a row that was passed over."""
        self.use(weights)
        parts = torch.split(torch.from_numpy(inputs), rows_at_once(inputs.shape[1:]))
        with torch.no_grad():
            return torch.cat([out for p in parts for out in memory.in_pieces(self._outputs, p)])

    def _outputs(self, inputs: torch.Tensor) -> torch.Tensor:
        with self.forgiving_errors():
            outputs: torch.Tensor = self.module(inputs.to(self.device))
            return outputs.cpu()
        if len(inputs) > 1:
            return torch.cat([self._outputs(row) for row in torch.split(inputs, 1)])
        return torch.full((len(inputs), *self.shapes[f"{self.heads[0]}.bias"]), torch.nan)

    @contextmanager
    def forgiving_errors(self) -> Iterator[None]:
        """If `forgiving`, suppress an error that a row may have caused.

        Running out of memory and GPU errors are still raised.
        """
        try:
            yield
        except Exception as error:
            if not self.forgiving or memory.ran_out(error) or isinstance(error, AcceleratorError):
                raise
            if not self._has_warned:
                log.warning("the model raised %s on some rows", type(error).__name__)
            self._has_warned = True
