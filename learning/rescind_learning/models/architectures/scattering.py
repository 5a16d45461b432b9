"""The scattering transform (Bruna and Mallat, 2013), with two scales and eight angles.

It is a convolutional network whose filters are fixed Morlet wavelets, so none of the privacy budget
goes on learning edges (Tramèr and Boneh, 2021).
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from rescind_learning.spec.model_spec import SCATTERING_PATHS, scattering_grid

_ANGLES = 8
_WIDTH, _FREQUENCY, _SLANT = 0.8, 0.75 * math.pi, 0.5  # Of the finest wavelets.
_GROUPS = 27


class Scattering(nn.Module):
    most_rows = 64
    fine: Tensor
    coarse: Tensor
    wide_blur: Tensor
    narrow_blur: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self._channels, self._grid = shape[0], scattering_grid(shape)
        filters = {
            "fine": _wavelets(1),
            "coarse": _wavelets(2),
            "wide_blur": _gaussian(2 * _WIDTH),
            "narrow_blur": _gaussian(_WIDTH),
        }
        for name, values in filters.items():
            self.register_buffer(name, values, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """Return each image's coefficients, normalised within the image, as one vector."""
        planes = images.flatten(0, 1)[:, None]
        fine = torch.cat([planes, _modulus(planes, self.fine, stride=1)], dim=1)
        coarse = _modulus(fine, self.coarse, stride=2)
        paths = [
            _blurred(fine, self.wide_blur, stride=4),
            _blurred(coarse, self.narrow_blur, stride=2),
        ]
        grid = functional.adaptive_avg_pool2d(torch.cat(paths, dim=1), self._grid)
        grid = grid.reshape(-1, self._channels * SCATTERING_PATHS, *self._grid)
        return functional.group_norm(grid, self._channels * _GROUPS).flatten(1)


def _modulus(planes: Tensor, wavelets: Tensor, *, stride: int) -> Tensor:
    """Return the modulus of each plane's response to each wavelet."""
    padded = functional.pad(planes, [wavelets.shape[-1] // 2] * 4, mode="replicate")
    parts = functional.conv2d(padded.flatten(0, 1)[:, None], wavelets, stride=stride).square()
    moduli = (parts[:, :_ANGLES] + parts[:, _ANGLES:]).sqrt()
    return moduli.reshape(-1, planes.shape[1] * _ANGLES, *moduli.shape[2:])


def _blurred(planes: Tensor, kernel: Tensor, *, stride: int) -> Tensor:
    count = planes.shape[1]
    padded = functional.pad(planes, [len(kernel) // 2] * 4, mode="replicate")
    square = torch.outer(kernel, kernel).expand(count, 1, -1, -1)
    return functional.conv2d(padded, square, stride=stride, groups=count)


def _wavelets(scale: int) -> Tensor:
    """Return the real parts of one scale's wavelets, and then their imaginary parts."""
    steps = torch.arange(-3 * scale, 3 * scale + 1, dtype=torch.float64) / scale
    angles = (torch.arange(_ANGLES) * math.pi / _ANGLES)[:, None, None]
    along = angles.cos() * steps[:, None] + angles.sin() * steps
    across = angles.cos() * steps - angles.sin() * steps[:, None]
    envelope = torch.exp(-(along**2 + (_SLANT * across) ** 2) / (2 * _WIDTH**2))
    envelope = envelope / envelope.sum(dim=(1, 2), keepdim=True)
    real, imaginary = (envelope * wave(_FREQUENCY * along) for wave in (torch.cos, torch.sin))
    real = real - envelope * real.sum(dim=(1, 2), keepdim=True)  # A flat image gives no response.
    return torch.cat([real, imaginary])[:, None].float()


def _gaussian(width: float) -> Tensor:
    reach = round(2.5 * width)
    values = torch.exp(-((torch.arange(-reach, reach + 1) / width) ** 2) / 2)
    return values / values.sum()
