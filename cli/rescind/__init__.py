"""The `rescind` command, the simulation and the demo, and `load` for a trained model."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from rescind_core.errors import RescindError

if TYPE_CHECKING:
    from rescind_learning.bundle.model import Bundle

__all__ = ["RescindError", "load"]


def load(
    folder: str | os.PathLike[str],
    *,
    plugin: str | os.PathLike[str] | None = None,
    signer: str | None = None,
    allow_unsigned: bool = False,
) -> "Bundle":
    """Open a model's folder and check its signature. `signer` is the coordinator's fingerprint.

    `allow_unsigned` also opens a folder of format 1, of which nothing shows that it is unchanged.
    """
    from rescind_learning.bundle.model import Bundle  # Torch takes seconds to import.

    return Bundle.load(
        Path(folder),
        plugin=Path(plugin) if plugin else None,
        signer=signer,
        allow_unsigned=allow_unsigned,
    )
