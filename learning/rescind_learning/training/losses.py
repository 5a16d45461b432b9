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
    """A part of a batch, with all that its gradients need."""

    inputs: torch.Tensor
    targets: torch.Tensor
    sample_weights: torch.Tensor

    @classmethod
    def of(cls, batch: Examples, targets: Targets, by_class: Sequence[float] = ()) -> "Batch":
        sample_weights = (
            torch.tensor(by_class)[batch.labels] if by_class else torch.ones(len(batch))
        )
        return cls(torch.from_numpy(batch.inputs), targets(batch), sample_weights)

    def __len__(self) -> int:
        return len(self.inputs)

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device) for tensor in vars(self).values()))

    def split(self, rows: int) -> list["Batch"]:
        if len(self) <= rows:
            return [self]
        columns = (torch.split(tensor, rows) for tensor in vars(self).values())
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
    (classes,) = network.shapes[f"{network.heads[0]}.bias"]
    return torch.nn.functional.one_hot(true_labels(batch), classes).float()


def _by_row(batch: Examples, *, forgotten: torch.Tensor, retained: torch.Tensor) -> torch.Tensor:
    return torch.where(torch.from_numpy(batch.forget)[:, None], forgotten, retained)
