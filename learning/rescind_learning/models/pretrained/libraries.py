"""Importing the libraries of the extras `text` and `vision`."""

import importlib
import importlib.util
from types import ModuleType
from typing import Literal

from rescind_core.errors import InputError

Extra = Literal["text", "vision"]


def library(name: str, extra: Extra) -> ModuleType:
    try:
        _import_torchvision()
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"This model needs the extra `{extra}`, and {error.name or name} is not installed.",
            f"Install it with `pip install '.[{extra}]'` in Rescind's folder "
            "(docs/guides/install.md).",
        ) from None


def _import_torchvision() -> None:
    """Import torchvision, if it is there, even beside a CPU build of torch. Both libraries do.

    Its usual build then fails on two operators for object detection, which no model here uses.
    """
    import torch

    if importlib.util.find_spec("torchvision"):
        try:
            importlib.import_module("torchvision")
        except RuntimeError:
            for operator in ("nms", "qnms"):
                schema = "(Tensor boxes, Tensor scores, float threshold) -> Tensor"
                torch.library.define(f"torchvision::{operator}", schema)
