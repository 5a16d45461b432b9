"""Files that a browser sends ahead of their form, in pieces, as nginx takes only 1 MB at a time.

`pieces.js` sends them. A route gets the form as if the files had come with it.
"""

import tempfile
from dataclasses import dataclass

from starlette.datastructures import FormData, UploadFile

from rescind_core.errors import InputError

MOST_FILES = 100


class TooLargeError(InputError):
    status = 413

    def __init__(self, most: int) -> None:
        super().__init__(f"The form is larger than {most >> 20:,} MiB.", "Send a smaller file.")


@dataclass
class _File:
    field: str
    upload: UploadFile

    @property
    def size(self) -> int:
        return self.upload.size or 0


class Pieces:
    """One session's files. They lie in nameless temporary files, which go with the session."""

    def __init__(self) -> None:
        self._files: dict[str, _File] = {}

    async def add(self, file: str, field: str, offset: str, piece: UploadFile, most: int) -> None:
        """Append a piece to a file. `most` is how many bytes the session may hold."""
        if offset == "0":
            spool = tempfile.TemporaryFile()  # noqa: SIM115
            self._files[file] = _File(field, UploadFile(spool, size=0, filename=piece.filename))
        if (growing := self._files.get(file)) is None or str(growing.size) != offset:
            raise _incomplete()
        await growing.upload.write(await piece.read())
        # The oldest go first, as they are of forms that were given up.
        while len(self._files) > MOST_FILES or sum(f.size for f in self._files.values()) > most:
            await self._files.pop(next(iter(self._files))).upload.close()
        if file not in self._files:
            raise TooLargeError(most)

    async def completing(self, form: FormData, most: int) -> FormData:
        """Return the form with the files that it names as sent ahead. Each serves one form."""
        named = [self._files.pop(str(file), None) for file in form.getlist("sent_ahead")]
        files = [file for file in named if file]
        if len(files) < len(named):
            raise _incomplete()
        if sum(file.size for file in files) > most:
            raise TooLargeError(most)
        for file in files:
            await file.upload.seek(0)
        others = [(name, value) for name, value in form.multi_items() if name != "sent_ahead"]
        return FormData([*others, *((file.field, file.upload) for file in files)])


def _incomplete() -> InputError:
    return InputError("A file did not arrive whole.", "Choose it, and send the form again.")
