"""Federated learning that can be taken back. docs/reference/python.md describes these names.

`api/` has the Python API. `main` assembles the `rescind` command from `commands/`, which are a thin
layer over it, and `output/` prints their results. `simulation/` runs a whole federation on one
machine for `simulate`, `demo` and `audit/`; nothing else imports it. `targets` parses what to
erase, `backups` is the backup file's format, and `daemon` and `metrics` serve both the coordinator
and a silo's agent.
"""

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from rescind_core.errors import InputError, RescindError

if TYPE_CHECKING:
    from rescind.api.operator import Operator
    from rescind.api.planning import plan
    from rescind.api.silo import Silo
    from rescind.api.simulation import simulate
    from rescind_learning.bundle.model import Bundle

__all__ = ["InputError", "Operator", "RescindError", "Silo", "load", "plan", "simulate"]
_MODULES = {"Operator": "operator", "Silo": "silo", "plan": "planning", "simulate": "simulation"}

if not TYPE_CHECKING:  # Or a type checker would take any misspelt name.

    def __getattr__(name: str) -> object:
        """Import a name when it is first used, so that a command starts quickly."""
        if name not in _MODULES:
            raise AttributeError(f"module 'rescind' has no attribute {name!r}")
        return getattr(importlib.import_module(f"rescind.api.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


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
