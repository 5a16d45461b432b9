"""CSV and TSV, plain or gzipped."""

import csv
import gzip
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO

from rescind_crypto.errors import InputError
from rescind_learning.sources.grid import TITLE_LINES, Layout, Wanted, find_layout, fits, gather
from rescind_learning.sources.source import Source

_SEPARATORS = ",;\t|"


def read_delimited(path: Path, wanted: Wanted, encoding: str) -> Source:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding, newline="") as file:
            layout = find_layout(path, _readings(file), wanted)
            file.seek(0)
            return gather(path, layout, _rows(path, file, layout), wanted, "line")
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig').upper()} text.",
            'Save it as "CSV UTF-8". Or keep it, and name in its place a site file, site.yaml, '
            f"with the lines `file: {path.name}` and `encoding: cp1252`, or whichever encoding it "
            "has. Other formats need their ending: .gz, .xlsx or .parquet.",
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}.", "Copy it again.") from None


def _readings(file: IO[str]) -> list[Layout]:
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


def _rows(path: Path, file: IO[str], layout: Layout) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        islice(file, layout.first_line - 1, None),
        delimiter=layout.separator,
        skipinitialspace=True,
        strict=True,
    )
    width, line = layout.width, layout.first_line
    try:
        for row in reader:
            # Where there is one column only, an empty cell is a missing value.
            filled = any(map(str.strip, row)) or len(row) == width == 1
            if filled and len(row) != width and not fits(row, width):
                raise InputError(
                    f"{path}, line {line}, has {len(row)} cells, where {width} are expected.",
                    f"Remove totals and notes, and quote cells with {layout.separator!r}.",
                )
            yield line, row if filled else []
            line = layout.first_line + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}, is not valid CSV: {error}.", "Correct the quotes in that row."
        ) from None
