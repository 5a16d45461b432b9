"""A plug-in: fixed edge filters, and a linear layer on what they find.

Under DP, noise grows with the number of trained weights, so good fixed features beat learnt ones
(Tramèr and Boneh, ICLR 2021). The filters are buffers: they travel once, and are never trained.
"""

import math

import torch
from torch import nn

ANGLES, SIDE, GRID = 8, 7, 7


def gabor_filters() -> torch.Tensor:
    """Return a wave in each direction under a bell, first the cosines and then the sines."""
    offsets = torch.arange(SIDE) - SIDE // 2
    y, x = torch.meshgrid(offsets, offsets, indexing="ij")
    bell = torch.exp(-(x**2 + y**2) / 3.0)
    angles = torch.arange(ANGLES)[:, None, None] * math.pi / ANGLES
    phase = 1.8 * (x * angles.cos() + y * angles.sin())
    waves = torch.cat([phase.cos(), phase.sin()]) * bell
    waves -= bell * waves.sum(dim=(1, 2), keepdim=True) / bell.sum()  # Flat areas give nothing.
    return waves[:, None]


class Edges(nn.Module):
    def __init__(self, shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        self.cell = shape[1] // GRID
        self.register_buffer("filters", gabor_filters())
        self.norm = nn.GroupNorm(ANGLES + 1, ANGLES + 1, affine=False)
        self.output = nn.Linear((ANGLES + 1) * GRID * GRID, outputs)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        waves = nn.functional.conv2d(images, self.filters, stride=2, padding=SIDE // 2).square()
        strength = (waves[:, :ANGLES] + waves[:, ANGLES:] + 1e-6).sqrt()
        edges = nn.functional.avg_pool2d(strength, self.cell // 2)
        shades = nn.functional.avg_pool2d(images, self.cell)
        return self.output(self.norm(torch.cat([edges, shades], dim=1).sqrt()).flatten(1))


def build(shape: tuple[int, ...], outputs: int) -> nn.Module:
    """Rescind calls this with one input's shape: here one channel, and a side of 28 or 56."""
    return Edges(shape, outputs)
