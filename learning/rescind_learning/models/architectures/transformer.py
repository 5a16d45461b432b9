"""A small transformer (Vaswani et al., 2017) that answers at a sequence's last token."""

import torch
from torch import nn

from rescind_learning.spec.model_spec import HEADS

_EMBEDDING_SCALE = 0.3  # Torch's default of 1 is too large for clipped steps to change.


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width)
        self.attend = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)
        self.norm2 = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 2 * width)
        self.contract = nn.Linear(2 * width, width)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        by_head = self.attend(self.norm1(values)).unflatten(2, (3, HEADS, -1))
        attended = nn.functional.scaled_dot_product_attention(*by_head.permute(2, 0, 3, 1, 4))
        values = values + self.merge(attended.transpose(1, 2).flatten(2))
        return torch.add(values, self.contract(nn.functional.gelu(self.expand(self.norm2(values)))))


class Transformer(nn.Module):
    def __init__(self, *, tokens: int, length: int, outputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.token = nn.Embedding(tokens, width)
        self.position = nn.Embedding(length, width)
        self.blocks = nn.Sequential(*(_Block(width) for _ in range(depth)))
        self.norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, outputs)
        for embedding in (self.token, self.position):
            nn.init.normal_(embedding.weight, std=_EMBEDDING_SCALE)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        # Positions are looked up for each example, so that each has its own gradient for them.
        places = torch.arange(inputs.shape[1], device=inputs.device).expand_as(inputs)
        values = self.blocks(self.token(inputs.long()) + self.position(places))
        logits: torch.Tensor = self.output(self.norm(values[:, -1]))
        return logits
