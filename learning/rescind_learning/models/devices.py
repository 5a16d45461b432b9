"""Where a silo computes gradients. Sampling and noise stay on the CPU, with its secure stream."""

import re
from typing import TYPE_CHECKING

from rescind_core.errors import InputError

if TYPE_CHECKING:
    import torch


def require_device(setting: str) -> None:
    """Refuse a setting that names no device here. Only one for CUDA needs torch to tell."""
    if setting not in ("auto", "cpu"):
        find_device(setting)


def find_device(setting: str, rank: int = 0) -> "torch.device":
    """`rank` counts a silo's processes. Each takes the next GPU, from the one that is named."""
    import torch

    if not (named := re.fullmatch(r"auto|cpu|cuda(?::([0-9]{1,3}))?", setting)):
        raise InputError(
            f"There is no device {setting!r}.", "Choose auto, cpu, cuda or cuda:NUMBER."
        )
    if setting == "cpu" or (setting == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    first, count = int(named[1] or 0), torch.cuda.device_count()
    if first >= count:
        raise InputError(
            f"The device is {setting}, and torch finds {count} CUDA devices here.",
            "Choose auto or cpu, or install a driver and a CUDA build of torch.",
        )
    return torch.device("cuda", first + rank % (count - first))
