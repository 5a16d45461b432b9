"""Reading an export from its folder or its ZIP file."""

from pathlib import Path

from rescind_core.archive import is_ignored, normalised, read_zipped_folder
from rescind_core.errors import InputError
from rescind_ledger.export.layout import COORDINATOR_LOG
from rescind_ledger.export.manifest import MANIFEST
from rescind_ledger.formats import format1


def read_export(path: Path) -> dict[str, bytes]:
    if path.is_file():
        files = read_zipped_folder(
            path,
            what="export",
            markers=(MANIFEST, COORDINATOR_LOG),
            remedy="Name the export's folder, or its ZIP file as it was made.",
        )
        if not files:
            raise _no_export(path)
        return files
    if (path / MANIFEST).exists():
        found = [file for file in path.rglob("*") if file.is_file()]
    elif not (found := [file for pattern in format1.EXPORT_FILES for file in path.glob(pattern)]):
        raise _no_export(path)
    named = {normalised(file.relative_to(path).as_posix()): file for file in found}
    if len(named) < len(found):
        raise InputError(
            f"Two files in {path} have the same name, in different Unicode forms.",
            "Copy the export again into an empty folder, or verify its ZIP file.",
        )
    return {name: file.read_bytes() for name, file in named.items() if not is_ignored(name)}


def _no_export(path: Path) -> InputError:
    return InputError(
        f"{path} holds no Rescind export.",
        f"Name the folder that has {MANIFEST} in it, or its ZIP file: audit/, after a simulation.",
    )
