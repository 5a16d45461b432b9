"""The `rescind` command, and `rescind.load` for using a trained model from Python.

`main` assembles the command from `commands/`, and `output/` prints its results. `simulation/` runs
a whole federation on one machine for `simulate`, `demo` and `audit/`; no other command imports it.
`targets` parses what to erase, `backups` is the backup file's format, and `daemon` and `metrics`
serve both the coordinator and a silo's agent.
"""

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
    """Open a model's folder or its ZIP file, check its signature, and return the model.

    `signer` is the coordinator's fingerprint: with it, a model that another party signed is
    refused. `plugin` is the file with the model's code, if its job named one. `allow_unsigned` also
    opens a folder of format 1, which has no signature to show that it is unchanged.
    """
    from rescind_learning.bundle.model import Bundle  # Torch takes seconds to import.

    return Bundle.load(
        Path(folder),
        plugin=Path(plugin) if plugin else None,
        signer=signer,
        allow_unsigned=allow_unsigned,
    )
