"""CSV and TSV, plain or gzipped."""

import csv
import gzip
import zlib
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO

from rescind_core.errors import InputError
from rescind_learning.data.sources.grid import (
    TITLE_LINES,
    Layout,
    Wanted,
    find_layout,
    fits,
    gather,
)
from rescind_learning.data.sources.source import Fault, Source

_SEPARATORS = ",;\t|"


def read_delimited(path: Path, wanted: Wanted, encoding: str) -> Source:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        errors = "replace" if wanted.forgiving else "strict"
        with opener(path, "rt", encoding=encoding, errors=errors, newline="") as file:
            layout = find_layout(path, _header_candidates(file), wanted)
            file.seek(0)
            faults: dict[int, Fault] = {}
            id = wanted.places_in(path, layout.names).get(wanted.id or "")
            return gather(path, layout, _rows(file, layout, id, faults), wanted, "line", faults)
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig').upper()} text.",
            'Save it as "CSV UTF-8". Or keep it, and instead name a site file, site.yaml, with '
            f"the lines `file: {path.name}` and `encoding: cp1252`, or whichever encoding it has. "
            "Other formats need their ending: .gz, .xlsx or .parquet.",
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}.", "Copy it again.") from None


def _header_candidates(file: IO[str]) -> list[Layout]:
    """Return each of the top lines, split by each separator, as a possible header."""
    return [
        Layout(
            names=next(
                csv.reader(
                    [text[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True
                )
            ),
            first_line=line + 1,
            separator=separator,
        )
        for line, text in enumerate(islice(file, TITLE_LINES), start=1)
        if text.strip(f" \r\n{_SEPARATORS}")
        for separator in _SEPARATORS
    ]


class _Lines:
    """A file's lines. Those of the last row can be put back, if a stray quote swallowed them."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self._again: deque[str] = deque()
        self.taken: list[str] = []

    def __iter__(self) -> Iterator[str]:
        while line := (self._again.popleft() if self._again else next(self._lines, "")):
            self.taken.append(line)
            yield line

    def keep_only_the_first(self) -> None:
        self._again.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]


def _rows(
    file: IO[str], layout: Layout, id: int | None, faults: dict[int, Fault]
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with its line. For a malformed row, note a fault, and keep only its id."""
    lines = _Lines(islice(file, layout.first_line - 1, None))
    width, line, separator = layout.width, layout.first_line, layout.separator
    while True:
        try:
            for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
                # Where there is one column only, an empty cell is a missing value.
                filled = any(map(str.strip, row)) or len(row) == width == 1
                if filled and len(row) != width and not fits(row, width):
                    faults[line] = Fault(
                        f"has {len(row)} cells, where {width} are expected",
                        f"Remove totals and notes, and quote cells with {separator!r}.",
                    )
                    break
                yield line, row if filled else []
                line += len(lines.taken)
                lines.taken.clear()
            else:
                return
        except csv.Error as error:
            faults[line] = Fault(f"is not valid CSV: {error}", "Correct the quotes in that row.")
        lines.keep_only_the_first()
        cells = dict(enumerate(lines.taken.pop().split(separator)))
        yield line, [cells.get(n, "").strip('" \r\n') if n == id else "" for n in range(width)]
        line += 1
