"""The simulation's folder, and the model and the export that it leaves there."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from rescind_core.errors import InputError
from rescind_core.private_files import make_private_folder, shred, write_files, write_weights
from rescind_learning.bundle.files import FILES, WEIGHTS

_OURS = ("coordinator", "silos", "model", "audit")


def claim(folder: Path) -> None:
    """Make the folder, unless a simulation would overwrite somebody's files in it."""
    if not (folder / "coordinator" / "identity.key").exists():
        for name in _OURS:
            if (folder / name).exists():
                raise InputError(
                    f"{folder} has a {name}/ but no Rescind coordinator.",
                    "Name a new --dir, or put back the folder coordinator/ that belongs here.",
                )
    make_the_folder(folder)


def make_the_folder(folder: Path) -> None:
    try:
        make_private_folder(folder)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder {folder}: {error.strerror}.", "Name another --dir."
        ) from None


def destroy_model(folder: Path) -> None:
    for name in FILES:
        for path in (folder / "model" / name, folder / "model" / f"{name}.partial"):
            if path.exists():
                shred(path)
    with suppress(OSError):  # The user's own files stay.
        (folder / "model").rmdir()


def write_model(folder: Path, files: Mapping[str, bytes]) -> None:
    weights = folder / "model" / WEIGHTS
    if not weights.exists() or weights.read_bytes() != files.get(WEIGHTS):
        destroy_model(folder)
    for name in FILES:
        if name in files:
            make_private_folder(folder / "model")
            write_weights(folder / "model" / name, files[name])


def write_audit(folder: Path, files: Mapping[str, bytes]) -> None:
    write_files(folder / "audit", files)
    for ledger in (folder / "audit").glob("ledgers/*.jsonl"):
        # Keep the ledger of a silo that is gone, as this may be the last copy.
        if f"ledgers/{ledger.name}" not in files:
            ledger.rename(folder / f"earlier-ledger-{ledger.name}")
