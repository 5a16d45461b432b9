"""The audit's folder. Its parties live in a part of it, which is shredded when the audit ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rescind.simulation.outputs import make_the_folder
from rescind_core.errors import InputError
from rescind_core.locks import locked
from rescind_core.private_files import make_private_folder, shred_all

RESULT = "audit-result.json"
_SCRATCH = "rescind-audit.tmp"
_KEY = "identity.key"  # Every silo and every coordinator has one.


def require_no_party(folder: Path) -> None:
    """Refuse a folder that holds a silo, a coordinator or a simulation, or that lies in a party."""
    keys = [
        *(one / _KEY for one in (folder, *folder.resolve().parents)),
        *folder.glob(f"*/{_KEY}"),
        *folder.glob(f"silos/*/{_KEY}"),
    ]
    if key := next((key for key in keys if key.exists()), None):
        raise InputError(
            f"{key.parent} is the state of a silo or a coordinator, and an audit keeps away from "
            "real ledgers.",
            "Name a new --dir, outside any party's or simulation's folder.",
        )


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, and shred it afterwards. What a killed audit left goes first."""
    make_the_folder(folder)
    scratch = folder / _SCRATCH
    if scratch.is_symlink():
        raise InputError(f"{scratch} is a link.", "Remove it, or name a new --dir.")
    with locked(folder, wait=False):
        (folder / RESULT).unlink(missing_ok=True)  # It must not pass for this audit's.
        make_private_folder(scratch)
        shred_all(scratch)
        try:
            yield scratch
        finally:
            shred_all(scratch)
            scratch.rmdir()
