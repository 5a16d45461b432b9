"""Writing a result to a new folder or file."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path

from rescind_core.archive import zipped
from rescind_core.errors import InputError
from rescind_core.private_files import make_folder, write_files, write_private


def require_new(out: Path, *, folder: bool = True) -> None:
    """Raise unless `out` is new, or empty if it may be a folder. Create its parent folder."""
    if out.exists() and (not folder or out.is_file() or any(out.iterdir())):
        raise InputError(
            f"{out} exists already.", "Give a new name, so that nothing is overwritten."
        )
    make_folder(out.parent)


def unused_zip(name: str) -> Path:
    """Return NAME.zip in the working folder, or with a number if that is taken."""
    paths = (Path(f"{name}{f'-{number}' * (number > 1)}.zip") for number in count(1))
    return next(path for path in paths if not path.exists())


def write_out(out: Path, files: Mapping[str, bytes]) -> None:
    """Write a folder, or a ZIP file if the name says so."""
    if out.suffix.lower() == ".zip":
        write_private(out, zipped(files))
    else:
        write_files(out, files)
