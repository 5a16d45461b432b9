"""Where a silo computes gradients. Sampling and noise stay on the CPU, with its secure stream."""

import re
from typing import TYPE_CHECKING

from rescind_core.errors import InputError

if TYPE_CHECKING:
    import torch


def require_device(setting: str) -> None:
    """Refuse a device that this machine lacks. Torch is imported only to check for CUDA."""
    if setting not in ("auto", "cpu"):
        find_device(setting)


def find_device(setting: str, rank: int = 0) -> "torch.device":
    """Return the device for a silo's process number `rank`.

    The processes take the GPUs in turn, starting from the one that `setting` names.
    """
    import torch

    if not (named := re.fullmatch(r"auto|cpu|cuda(?::([0-9]{1,3}))?", setting)):
        raise InputError(
            f"There is no device {setting!r}.", "Set --device to auto, cpu, cuda or cuda:NUMBER."
        )
    if setting == "cpu" or (setting == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    first, count = int(named[1] or 0), torch.cuda.device_count()
    if first >= count:
        raise InputError(
            f"The device is {setting}, and torch finds {count} CUDA devices here.",
            "Set --device to auto or cpu, or install a driver and a CUDA build of torch.",
        )
    return torch.device("cuda", first + rank % (count - first))
