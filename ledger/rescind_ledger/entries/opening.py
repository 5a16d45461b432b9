"""The first entry of every chain."""

from typing import Literal

from rescind_core.schema import Document, Hex32


class Opened(Document):
    kind: Literal["open"] = "open"
    format: Literal[1] = 1
    name: str
    key: Hex32
    """The identity that signs the chain."""
