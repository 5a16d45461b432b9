"""Reading an export from its folder or its ZIP file."""

import unicodedata
import zipfile
from pathlib import Path, PurePosixPath

from rescind_core.archive import opened
from rescind_core.errors import InputError
from rescind_ledger.export.layout import COORDINATOR_LOG
from rescind_ledger.export.manifest import MANIFEST
from rescind_ledger.formats import format1

_LARGEST = 1 << 32
# What file managers and office programs leave beside a file that was only looked at.
_IGNORED = (".", "~$", "__MACOSX", "Thumbs.db", "desktop.ini")


def read_export(path: Path) -> dict[str, bytes]:
    if path.is_file():
        with opened(path, "Name the export's folder, or its ZIP file as it was made.") as archive:
            return _from_archive(path, archive)
    if (path / MANIFEST).exists():
        found = [file for file in path.rglob("*") if file.is_file()]
    elif not (found := [file for pattern in format1.EXPORT_FILES for file in path.glob(pattern)]):
        raise _no_export(path)
    named = {_normalised(file.relative_to(path).as_posix()): file for file in found}
    if len(named) < len(found):
        raise InputError(
            f"Two files in {path} have the same name, in different Unicode forms.",
            "Copy the export again into an empty folder, or verify its ZIP file.",
        )
    return {name: file.read_bytes() for name, file in named.items() if not _is_ignored(name)}


def _from_archive(path: Path, archive: zipfile.ZipFile) -> dict[str, bytes]:
    """Return a ZIP file's export. It may lie in a folder, as when someone has zipped it again."""
    members = [m for m in archive.infolist() if not m.is_dir() and not _is_ignored(m.filename)]
    names = [PurePosixPath(_normalised(member.filename)) for member in members]
    roots = {name.parent for name in names if name.name in (MANIFEST, COORDINATOR_LOG)}
    if len(roots) != 1:
        raise _no_export(path)
    root = roots.pop()
    if not all(name.is_relative_to(root) and ".." not in name.parts for name in names):
        raise zipfile.BadZipFile("it holds a file outside the export's folder")
    if len(set(names)) < len(names) or sum(member.file_size for member in members) > _LARGEST:
        raise zipfile.BadZipFile("it holds a name twice, or more than 4 GiB")
    pairs = zip(names, members, strict=True)
    return {name.relative_to(root).as_posix(): archive.read(member) for name, member in pairs}


def _normalised(name: str) -> str:
    """Return a name in NFC, as it was written. macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


def _is_ignored(name: str) -> bool:
    return any(part.startswith(_IGNORED) for part in PurePosixPath(name).parts)


def _no_export(path: Path) -> InputError:
    return InputError(
        f"{path} holds no Rescind export.",
        f"Name the folder that has {MANIFEST} in it, or its ZIP file: audit/, after a simulation.",
    )
