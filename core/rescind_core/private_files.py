"""Files that hold secrets: readable by their owner only, written whole, and destroyed."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

from rescind_core.errors import InputError
from rescind_core.locks import locked


def make_folder(path: Path, mode: int = 0o777) -> None:
    """Make a folder and its parents durably. Otherwise a power cut could lose all that is in it."""
    if not path.parent.exists():
        make_folder(path.parent, mode)
    if not path.is_dir():
        path.mkdir(mode, exist_ok=True)
        _sync_folder(path.parent)


def make_private_folder(path: Path) -> None:
    make_folder(path, 0o700)


def keep_private(folder: Path) -> None:
    """Take back what a copy or a volume has granted to others."""
    for path in (folder, *folder.rglob("*")):
        with suppress(FileNotFoundError):
            if not path.is_symlink() and (mode := path.stat().st_mode) & 0o077:
                path.chmod(mode & 0o700)


@contextmanager
def new_private_folder(path: Path, *, keep: Collection[str] = ()) -> Iterator[Path]:
    """Give a draft to fill, and then move it into place, so that a crash leaves no half.

    What a failed attempt leaves in the draft is shredded, as no erasure would find it there. Only
    the files named in `keep` stay for the next attempt.
    """
    if path.exists() and (os.path.ismount(path) or any(path.iterdir())):
        raise InputError(
            f"{path} holds other files or is a volume's top, and is not this party's state.",
            f"Name a new folder, such as {path / 'state'}.",
        )
    path = path.resolve()
    draft = path.with_name(f".{path.name}.new")
    make_private_folder(draft)
    with locked(draft, wait=False):
        shred_all(draft, keep=keep)
        try:
            yield draft
            draft.rename(path)
        except BaseException:
            shred_all(draft, keep=keep)
            raise
    _sync_folder(path.parent)


def write_private(path: Path, data: bytes) -> None:
    """Replace a file durably. A crash leaves the old content or the new, never a part."""
    partial = path.with_name(f"{path.name}.partial")
    with suppress(FileNotFoundError):
        shred(partial)
    _write(partial, data, os.O_TRUNC)
    partial.replace(path)
    _sync_folder(path.parent)


def append_private(path: Path, data: bytes) -> None:
    """Add to a file durably. A crash may leave a part of the addition."""
    new = not path.exists()
    _write(path, data, os.O_APPEND)
    if new:
        _sync_folder(path.parent)


def write_weights(path: Path, data: bytes) -> None:
    """Write a file that may hold weights, and shred any other content that it had.

    Replacing it would free the old blocks as they are, where no later erasure could reach them.
    """
    with suppress(FileNotFoundError):
        if path.read_bytes() == data:
            _sync_folder(path.parent)  # Its writer may have crashed before this.
            return
        shred(path)
    write_private(path, data)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        if PurePath(name).is_absolute() or ".." in PurePath(name).parts:
            raise InputError(f"{name!r} would lie outside {folder}.", "Do not use these files.")
        make_private_folder((folder / name).parent)
        write_private(folder / name, data)


def overwrite(path: Path) -> None:
    """Fill a file with zeros. Snapshots and flash translation layers are out of reach."""
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
        file.flush()
        os.fsync(file.fileno())


def shred(path: Path) -> None:
    """Overwrite a file, then remove it."""
    overwrite(path)
    path.unlink()
    _sync_folder(path.parent)


def shred_all(folder: Path, *, keep: Collection[str] = ()) -> None:
    """Empty a folder, apart from the files with these names. Links are not followed."""
    for path in folder.iterdir():
        if path.is_symlink():
            path.unlink()
        elif path.is_dir():
            shred_all(path)
            path.rmdir()
        elif path.name not in keep:
            shred(path)


def _write(path: Path, data: bytes, flags: int) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | flags, 0o600), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
