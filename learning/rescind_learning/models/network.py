"""A torch module whose weights are one flat vector in memory, and safetensors on disk.

The vector has the trained weights and any scaling. Frozen layers and buffers keep their initial
values under every strategy, and so are never part of it.
"""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile

import numpy as np
import torch
from numpy.typing import NDArray
from torch import AcceleratorError, nn

from rescind_learning.data.feature_cache import Front
from rescind_learning.data.persons import rows_at_once
from rescind_learning.labels.base import LabelKind
from rescind_learning.models import memory
from rescind_learning.models.layout import Layout, Weights
from rescind_learning.models.scaling.fitting import OUTPUT_LAYER
from rescind_learning.models.scaling.layers import ScalingLayer

_DROPPING_OUT = (nn.modules.dropout._DropoutNd, nn.RNNBase, nn.MultiheadAttention)

_MANY = 2**30

Values = NDArray[np.float32]
Losses = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

log = logging.getLogger(__name__)


def dropouts_in(module: nn.Module) -> list[nn.Module]:
    layers = (layer for layer in module.modules() if isinstance(layer, _DROPPING_OUT))
    return [layer for layer in layers if getattr(layer, "p", 1)]


def _most_rows(module: nn.Module) -> int:
    """Return the most rows to run at once. A layer that needs much memory for a row says so."""
    return min(getattr(layer, "most_rows", _MANY) for layer in module.modules())


class Network(Layout):
    def __init__(
        self,
        module: nn.Module,
        label: LabelKind,
        heads: Sequence[str] = ("output",),
        own_losses: Losses | None = None,
    ) -> None:
        """`own_losses` is a plug-in's loss for true labels, in place of the label's."""
        # A layer in training mode may keep statistics of a batch, so only dropout uses that mode.
        self.module = module.eval()
        self.label, self.own_losses, self.heads = label, own_losses, heads
        self.parameters = {n: p for n, p in module.named_parameters() if p.requires_grad}
        self._tensors: dict[str, torch.Tensor] = dict(self.parameters)
        for name, layer in module.named_modules():
            if isinstance(layer, ScalingLayer):
                self._tensors |= dict(layer.named_buffers(prefix=name))
        if len(heads) > 1:
            shards = [name for name, _ in module.named_children()]
            in_order = sorted(self._tensors, key=lambda n: shards.index(n.partition(".")[0]))
            self._tensors = {name: self._tensors[name] for name in in_order}
        shapes = {name: tuple(tensor.shape) for name, tensor in self._tensors.items()}
        super().__init__(shapes, heads, shapes.keys() - self.parameters.keys())

        self.dropouts = dropouts_in(module)
        self.most_rows = _most_rows(module)
        self.front: Front | None = None
        """If the module's frozen first layers are split off: what turns rows into its inputs."""
        self.splits_by_example = True
        """Whether a batch's gradient can be split by example, as that of any built-in model can."""
        self.forgiving = False
        """Whether to skip a row on which the module raises. An error would reveal that row."""
        self._has_warned = False
        everywhere = list(module.named_parameters(remove_duplicate=False))
        self.ties_weights = sum(p.requires_grad for _, p in everywhere) > len(self.parameters)

    @property
    def tensor_bytes(self) -> list[int]:
        """The size of each tensor, with frozen layers and buffers."""
        return [tensor.nbytes for tensor in (self.module.state_dict() | self._tensors).values()]

    @property
    def members(self) -> list[nn.Module]:
        """Each shard's module."""
        return list(self.module.children()) if len(self.heads) > 1 else [self.module]

    @property
    def head(self) -> str:
        """The name of the head within a shard's module."""
        return self.heads[0].partition(".")[2] if len(self.heads) > 1 else self.heads[0]

    @property
    def device(self) -> torch.device:
        return next(iter(self.parameters.values())).device

    def move_to(self, device: torch.device) -> None:
        self.module.to(device)
        buffers = dict(self.module.named_buffers())  # Unlike parameters, these are new objects.
        self._tensors = {name: buffers.get(name, tensor) for name, tensor in self._tensors.items()}

    def current(self) -> Weights:
        """Return the weights that the module holds."""
        return nn.utils.parameters_to_vector(self._tensors.values()).numpy(force=True)

    def use(self, weights: Weights) -> None:
        vector = torch.tensor(weights, device=self.device)
        nn.utils.vector_to_parameters(vector, self._tensors.values())

    def losses(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Return each row's loss in training or unlearning."""
        # Unlearning aims at probabilities, for which a plug-in's loss is not made.
        are_labels = not (self.label.has_classes and targets.is_floating_point())
        losses = ((are_labels and self.own_losses) or self.label.losses)(outputs, targets)
        return losses * self._tensors.get(f"{OUTPUT_LAYER}.loss_weight", 1)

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

    def logits(self, weights: Weights, inputs: Values) -> torch.Tensor:
        """Return logits that are finite for any input, as an error could reveal a person's row."""
        return self.outputs(weights, inputs).nan_to_num()

    def outputs(self, weights: Weights, inputs: Values) -> torch.Tensor:
        """Return what the module gives, with NaN for a row that was passed over."""
        self.use(weights)
        return self.run(self.module, inputs, (self.label.outputs,))

    def inputs_of(self, layer: str, weights: Weights, inputs: Values) -> Values:
        """Return what one layer of a built-in model gets for these rows. It is always finite."""
        self.use(weights)
        before = takewhile(lambda child: child[0] != layer, self.module.named_children())
        layers = nn.Sequential(*(child for _, child in before))
        return self.run(layers, inputs, ()).nan_to_num().numpy()

    def run(self, layers: nn.Module, inputs: Values, shape: Sequence[int]) -> torch.Tensor:
        """Return the output of some layers, which has this shape for a row, or NaN if they fail."""

        def outputs(rows: torch.Tensor) -> torch.Tensor:
            with self.forgiving_errors():
                found: torch.Tensor = layers(rows.to(self.device))
                return found.cpu()
            if len(rows) > 1:
                return torch.cat([outputs(row) for row in torch.split(rows, 1)])
            return torch.full((len(rows), *shape), torch.nan)

        at_once = min(_most_rows(layers), rows_at_once(inputs.shape[1:]))
        parts = torch.split(torch.from_numpy(inputs), at_once)
        with torch.no_grad():
            return torch.cat([out for part in parts for out in memory.in_pieces(outputs, part)])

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
