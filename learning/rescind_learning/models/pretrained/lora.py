"""LoRA (Hu et al., 2022): a trained product of two thin matrices, beside a frozen layer."""

import math
from collections.abc import Callable

from torch import Tensor, nn

# DP-SGD adds the same noise to these weights as to the head's, and the pretrained layers bear less.
_STRENGTH = 0.04


class Adapted(nn.Module):
    most_rows = 32

    def __init__(self, frozen: nn.Linear | nn.Conv2d, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down: nn.Linear | nn.Conv2d
        self.up: nn.Linear | nn.Conv2d
        if isinstance(frozen, nn.Linear):
            self.down = nn.Linear(frozen.in_features, rank, bias=False)
            self.up = nn.Linear(rank, frozen.out_features, bias=False)
        else:
            geometry = {
                key: getattr(frozen, key)
                for key in ("kernel_size", "stride", "padding", "dilation")
            }
            self.down = nn.Conv2d(frozen.in_channels, rank, bias=False, **geometry)
            self.up = nn.Conv2d(rank, frozen.out_channels, 1, bias=False)
        nn.init.normal_(self.down.weight)
        nn.init.zeros_(self.up.weight)  # So that training starts from the pretrained model.
        self._factor = _STRENGTH / math.sqrt(self.down.weight.numel())

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.frozen(inputs) + self.up(self._factor * self.down(inputs))
        return outputs


def adapt(model: nn.Module, rank: int, chosen: Callable[[str, nn.Module], bool]) -> int:
    """Put an adapter beside each chosen layer, and return how many there are."""
    layers = [
        (name, layer)
        for name, layer in model.named_modules()
        if type(layer) in (nn.Linear, nn.Conv2d) and chosen(name, layer)
    ]
    for name, layer in layers:
        model.set_submodule(name, Adapted(layer, rank))
    return len(layers)
