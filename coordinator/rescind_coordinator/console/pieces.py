"""Files that a browser sends ahead of their form, in pieces, as nginx takes only 1 MB at a time.

`pieces.js` sends them. A route gets the form as if the files had come with it.
"""

from io import BytesIO
from typing import NamedTuple

from starlette.datastructures import FormData, UploadFile

from rescind_core.errors import InputError

_MOST_FILES = 100


class TooLargeError(InputError):
    status = 413

    def __init__(self, most: int) -> None:
        super().__init__(f"The form is larger than {most >> 20:,} MiB.", "Send a smaller file.")


class _File(NamedTuple):
    field: str
    name: str | None
    content: BytesIO

    @property
    def size(self) -> int:
        return self.content.tell()


class Pieces:
    """One user's files, which go with their last session.

    They stay in memory, as one may be a model of this federation, which no erasure would reach.
    """

    def __init__(self) -> None:
        self._files: dict[str, _File] = {}

    async def add(self, file: str, field: str, offset: str, piece: UploadFile, most: int) -> None:
        """Append a piece to a file. `most` is how many bytes the user may hold."""
        data = await piece.read()
        if offset == "0":
            self._files[file] = _File(field, piece.filename, BytesIO())
        if (growing := self._files.get(file)) is None or str(growing.size) != offset:
            raise _incomplete()
        growing.content.write(data)
        # The oldest go first, as they are of forms that were given up.
        while len(self._files) > _MOST_FILES or sum(f.size for f in self._files.values()) > most:
            del self._files[next(iter(self._files))]
        if file not in self._files:
            raise TooLargeError(most)

    def completing(self, form: FormData, most: int) -> FormData:
        """Return the form with the files that it names as sent ahead. Each serves one form."""
        named = [self._files.pop(str(file), None) for file in form.getlist("sent_ahead")]
        files = [file for file in named if file]
        if len(files) < len(named):
            raise _incomplete()
        if sum(file.size for file in files) > most:
            raise TooLargeError(most)
        fields = [(name, value) for name, value in form.multi_items() if name != "sent_ahead"]
        for file in files:
            fields.append(
                (file.field, UploadFile(file.content, size=file.size, filename=file.name))
            )
            file.content.seek(0)
        return FormData(fields)


def _incomplete() -> InputError:
    return InputError("A file did not arrive whole.", "Choose it, and send the form again.")
