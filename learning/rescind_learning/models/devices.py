"""Where a silo computes gradients. Sampling and noise stay on the CPU, with its secure stream."""

import re

import torch

from rescind_core.errors import InputError


def find_device(setting: str, rank: int = 0) -> torch.device:
    """`rank` counts a silo's processes. Each takes the next GPU, from the one that is named."""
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
