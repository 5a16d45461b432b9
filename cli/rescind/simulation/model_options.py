"""A simulation's options for running the model: its plug-in, initial weights and device."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    code: bytes | None = None
    """The plug-in, which every party installs."""
    pretrained: bytes | None = None
    device: str = "auto"
    processes: int = 1
    """The number of processes for each silo. Several run under torchrun."""


DEFAULT_OPTIONS = ModelOptions()
