"""Files that hold secrets: readable by their owner only, written whole, and destroyed."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

from rescind_crypto.errors import InputError


def make_private_folder(path: Path) -> None:
    if not path.parent.exists():
        make_private_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)


def keep_private(folder: Path) -> None:
    """Take back what a copy or a volume has granted to others."""
    for path in (folder, *folder.rglob("*")):
        with suppress(FileNotFoundError):
            if not path.is_symlink() and (mode := path.stat().st_mode) & 0o077:
                path.chmod(mode & 0o700)


@contextmanager
def new_private_folder(path: Path) -> Iterator[Path]:
    """Give a draft to fill, and then move it into place, so that a crash leaves no half."""
    if path.exists() and (os.path.ismount(path) or any(path.iterdir())):
        raise InputError(
            f"{path} holds other files or is a volume's top, and is not this party's state.",
            f"Name a new folder, such as {path / 'state'}.",
        )
    path = path.resolve()
    draft = path.with_name(f".{path.name}.new")
    make_private_folder(draft)
    yield draft
    draft.rename(path)
    _sync_folder(path.parent)


def write_private(path: Path, data: bytes) -> None:
    """Replace a file durably. A crash leaves the old content or the new, never a part."""
    partial = path.with_name(f"{path.name}.partial")
    with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
    _sync_folder(path.parent)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        if PurePath(name).is_absolute() or ".." in PurePath(name).parts:
            raise InputError(f"{name!r} would lie outside {folder}.", "Do not use these files.")
        make_private_folder((folder / name).parent)
        write_private(folder / name, data)


def shred(path: Path) -> None:
    """Overwrite a file, then remove it. Snapshots and flash translation layers are out of reach."""
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
        file.flush()
        os.fsync(file.fileno())
    path.unlink()
    _sync_folder(path.parent)


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
