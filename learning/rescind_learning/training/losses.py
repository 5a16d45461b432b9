"""The targets of training and unlearning. For classes, the loss is always cross-entropy.

Against a fixed teacher, cross-entropy and KL divergence have the same gradient, and a negated
target turns descent into ascent. So the methods differ only in their targets, on retained and
forgotten rows alike, and each person still yields one gradient to clip.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from rescind_learning.data.persons import Examples
from rescind_learning.models.layout import Weights
from rescind_learning.models.network import Network

Targets = Callable[[Examples], torch.Tensor]


@dataclass(frozen=True)
class Batch:
    """A part of a batch, with all that its gradients need.

    An example is all that one person gives: one row, or several that follow each other.
    """

    inputs: torch.Tensor
    targets: torch.Tensor
    sample_weights: torch.Tensor
    """Each example's weight, which is applied after the clipping."""
    row_weights: torch.Tensor | None = None
    """The weights of each example's rows, which are applied before it. None for single rows."""

    @classmethod
    def of(cls, batch: Examples, targets: Targets, by_class: Sequence[float] = ()) -> "Batch":
        inputs = torch.from_numpy(batch.inputs)
        weights = torch.tensor(by_class)[batch.labels] if by_class else torch.ones(len(batch))
        if batch.row_weights is None:
            return cls(inputs, targets(batch), weights)
        weights = weights.view(batch.row_weights.shape)
        largest = weights.amax(dim=1)
        rows = torch.from_numpy(batch.row_weights) * weights / largest[:, None]
        return cls(inputs, targets(batch), largest, rows)

    def __len__(self) -> int:
        return len(self.sample_weights)

    @property
    def rows_each(self) -> int:
        return 1 if self.row_weights is None else self.row_weights.shape[1]

    @property
    def tensors(self) -> dict[str, torch.Tensor]:
        return {name: tensor for name, tensor in vars(self).items() if tensor is not None}

    def losses(self, network: Network, outputs: torch.Tensor) -> torch.Tensor:
        """Return each example's loss, given the network's outputs for the rows."""
        losses = network.losses(outputs, self.targets)
        if self.row_weights is None:
            return losses
        return (losses.view_as(self.row_weights) * self.row_weights).sum(dim=1)

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device) for tensor in self.tensors.values()))

    def split(self, examples: int) -> list["Batch"]:
        if len(self) <= examples:
            return [self]
        columns = (torch.split(t, examples * (len(t) // len(self))) for t in self.tensors.values())
        return [Batch(*part) for part in zip(*columns, strict=True)]


def true_labels(batch: Examples) -> torch.Tensor:
    return torch.from_numpy(batch.labels)


def forgetting(network: Network, base: Weights, erased_classes: Sequence[int]) -> Targets:
    """Return targets: the label for retained rows, FedQUIT's teacher (Mora et al.) for forgotten.

    The teacher is the base model with the true class given a probability of zero. The paper instead
    lowers that logit to the row's lowest, which among two or three classes leaves it tied for first
    place. Every erased class is set to zero too, because otherwise forgetting one class would
    revive another.
    """

    def targets(batch: Examples) -> torch.Tensor:
        aims, forget = _one_hot(network, batch), torch.from_numpy(batch.forget)
        ruled_out = aims[forget].bool()
        ruled_out[:, list(erased_classes)] = True
        logits = network.logits(base, batch.inputs[batch.forget])
        teacher = logits.masked_fill(ruled_out, -torch.inf).softmax(dim=1)
        aims[forget] = teacher.nan_to_num()  # With no class left, a row aims at nothing.
        return aims

    return targets


def scrub(network: Network, base: Weights) -> Targets:
    """Return the targets of SCRUB (Kurmanji et al., 2023), with both its steps in one batch.

    Forgotten rows move away from the base model. Retained rows move towards it and their labels.
    """

    def targets(batch: Examples) -> torch.Tensor:
        teacher = network.logits(base, batch.inputs).softmax(dim=1)
        return _by_row(batch, forgotten=-teacher, retained=(teacher + _one_hot(network, batch)) / 2)

    return targets


def bad_teacher(network: Network, base: Weights, untrained: Weights) -> Targets:
    """Return the targets of Bad Teaching (Chundawat et al., 2023).

    Forgotten rows follow an untrained network, and retained rows the base model.
    """

    def targets(batch: Examples) -> torch.Tensor:
        bad, good = (network.logits(w, batch.inputs).softmax(dim=1) for w in (untrained, base))
        return _by_row(batch, forgotten=bad, retained=good)

    return targets


def _one_hot(network: Network, batch: Examples) -> torch.Tensor:
    return torch.nn.functional.one_hot(true_labels(batch), network.label.outputs).float()


def _by_row(batch: Examples, *, forgotten: torch.Tensor, retained: torch.Tensor) -> torch.Tensor:
    return torch.where(torch.from_numpy(batch.forget)[:, None], forgotten, retained)
