"""What a simulation's parties are given besides their data."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Equipment:
    code: bytes | None = None
    """The plug-in, which every party installs."""
    pretrained: bytes | None = None
    device: str = "auto"
    processes: int = 1
    """For each silo. Several run under torchrun."""


PLAIN = Equipment()
