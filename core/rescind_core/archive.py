"""Writing and opening ZIP files."""

import io
import unicodedata
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from rescind_core.errors import InputError

_LARGEST = 1 << 32
# What file managers and office programs leave beside a file that was only looked at.
_IGNORED = (".", "~$", "__MACOSX", "Thumbs.db", "desktop.ini")


def zipped(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


@contextmanager
def opened(path: Path, remedy: str) -> Iterator[zipfile.ZipFile]:
    """Open a ZIP file. A failure to read it becomes an `InputError` with this remedy."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
        raise InputError(f"{path} cannot be read as a ZIP file: {error}.", remedy) from None


def read_zipped_folder(
    path: Path,
    *,
    what: str,
    markers: Collection[str],
    remedy: str,
    only: Collection[str] | None = None,
) -> dict[str, bytes]:
    """Return the files of a ZIP file's one folder that has a marker, or none if no folder has.

    That folder may lie at any depth, as when someone has unpacked the file and zipped it again.
    `what` it holds, such as "model", is for messages. With `only`, just those files are read, and
    others may lie anywhere. Without it, a file outside the folder is an error.
    """
    with opened(path, remedy) as archive:
        members = _members(archive)
        roots = sorted({name.parent for name, _ in members if name.name in markers})
        if not roots:
            return {}
        if len(roots) > 1:
            raise InputError(
                f"{path} holds more than one {what}: in {roots[0]}/ and in {roots[1]}/.",
                f"Unpack it, and name the folder of the {what} that you mean.",
            )
        (root,) = roots
        if only is not None:
            wanted = {root / name for name in only}
            members = [(name, member) for name, member in members if name in wanted]
        if not all(name.is_relative_to(root) for name, _ in members):
            raise zipfile.BadZipFile(f"it holds a file outside the {what}'s folder")
        named = {name.relative_to(root).as_posix(): member for name, member in members}
        if len(named) < len(members):
            raise zipfile.BadZipFile("it holds a name twice")
        if sum(member.file_size for member in named.values()) > _LARGEST:
            raise zipfile.BadZipFile("it holds more than 4 GiB")
        return {name: archive.read(member) for name, member in named.items()}


def normalised(name: str) -> str:
    """Return a name in NFC, as it was written. macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


def is_ignored(name: str) -> bool:
    """Return whether a path is a file manager's leftover, is hidden, or leads upwards by `..`."""
    return any(part.startswith(_IGNORED) for part in PurePosixPath(name).parts)


def _members(archive: zipfile.ZipFile) -> list[tuple[PurePosixPath, zipfile.ZipInfo]]:
    """Return the files that count, each with its path."""
    names = [normalised(member.filename) for member in archive.infolist()]
    if not any("/" in name for name in names):  # Windows PowerShell separates with backslashes.
        names = [name.replace("\\", "/") for name in names]
    return [
        (PurePosixPath(name), member)
        for name, member in zip(names, archive.infolist(), strict=True)
        if not name.endswith("/") and not is_ignored(name)
    ]
