"""A file that came with a form, and reading rows from it."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, TypeVar

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartParser

from rescind_coordinator.console.access import LARGEST_UPLOAD, Visit
from rescind_core.errors import InputError
from rescind_learning.spec.data_spec import Data

T = TypeVar("T")

# An upload may be a model of this federation. In a temporary file, no erasure could reach it.
MultiPartParser.spool_max_size = LARGEST_UPLOAD

_NAMING_OTHER_FILES = (".yaml", ".yml", ".db", ".sqlite", ".sqlite3")
_FOR_COMMANDS = re.compile(r"site file|site\.yaml|--\w")


class Uploaded(NamedTuple):
    name: str
    content: bytes

    @property
    def stem(self) -> str:
        return PureWindowsPath(self.name).stem

    def rows(self, data: Data, read: Callable[[Path], tuple[T, list[str]]]) -> tuple[T, list[str]]:
        """Return what `read` makes of the file, and its notes. It can open no other file.

        A site file names a path or a database, and a manifest names images, so both are refused.
        """
        suffix = PureWindowsPath(self.name).suffix.lower()
        if suffix in _NAMING_OTHER_FILES or (data.image and suffix != ".npz"):
            raise InputError(
                f"{self.name} is not {'an .npz file' if data.image else 'a table'}, and the "
                "coordinator opens no site file, database or folder.",
                f"Upload {'an .npz file' if data.image else 'a CSV, Excel or Parquet file'}. The "
                "commands `rescind operator public-data` and `probe` read the others on your own "
                "machine.",
            )
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "upload" + suffix * bool(re.fullmatch(r"\.[a-z]{1,10}", suffix)))
            path.write_bytes(self.content)
            try:
                rows, notes = read(path)
            except InputError as error:
                cause = error.cause.replace(str(path), self.name)
                remedy = _without_options(error.remedy).replace(str(path), self.name)
                raise InputError(cause, remedy) from None
        return rows, [note.replace(str(path), self.name) for note in notes]


async def uploaded(visit: Visit) -> Uploaded | None:
    if not (isinstance(file := visit.form.get("file"), UploadFile) and file.filename):
        return None
    return Uploaded(PureWindowsPath(file.filename).name[:200], await file.read())


async def required_upload(visit: Visit) -> Uploaded:
    if (file := await uploaded(visit)) is None:
        raise InputError("No file was chosen.", "Choose one, and upload it.")
    return file


def _without_options(remedy: str) -> str:
    """Leave out the sentences that advise a site file or an option, as the console has neither."""
    sentences = re.split(r"(?<=\.) (?=[A-Z])", remedy)
    kept = [sentence for sentence in sentences if not _FOR_COMMANDS.search(sentence)]
    return " ".join(kept) or "Correct the file, so that it has the job's columns and values."
