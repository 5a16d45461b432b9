"""Excel workbooks. A formula counts as the value that was last saved for it."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from rescind_crypto.errors import InputError
from rescind_learning.cells import fold
from rescind_learning.sources.grid import TITLE_LINES, Layout, Wanted, find_layout, gather
from rescind_learning.sources.source import Source
from rescind_learning.sources.typed import cell_text

# They are about styles and validation rules, which do not bear on a cell's value.
warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")


def read_excel(path: Path, wanted: Wanted, sheet: str | None) -> Source:
    try:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            chosen = _choose(path, book.worksheets, wanted, sheet)
            layout = find_layout(path, _readings(chosen, wanted), wanted)
            return gather(path, layout, _below(chosen, layout), wanted, "row")
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError):
        raise InputError(
            f"{path} is not an Excel workbook, or it is damaged or has a password.",
            "Open it, and save it as .xlsx without a password.",
        ) from None


def _choose(path: Path, sheets: list[Any], wanted: Wanted, named: str | None) -> Any:
    """Take the named sheet, or else the only one that has the wanted columns."""
    if named is not None:
        found = [sheet for sheet in sheets if fold(sheet.title) == fold(named)]
    else:
        absent = {
            sheet: min(len(wanted.absent_from(reading.names)) for reading in readings)
            for sheet in sheets
            if (readings := _readings(sheet, wanted))
        }
        found = [sheet for sheet in absent if absent[sheet] == min(absent.values())] or sheets[:1]
    if len(found) != 1:
        problem = "several sheets that could hold the rows" if found else f"no sheet {named!r}"
        raise InputError(
            f"{path} has {problem}: {', '.join(sheet.title for sheet in found or sheets)}.",
            "Name one under `sheet` in a site file (docs/data.md).",
        )
    return found[0]


def _readings(sheet: Any, wanted: Wanted) -> list[Layout]:
    """A sheet does not store the empty cells at the end of a row."""
    width = len(wanted.headerless[0]) if wanted.headerless else 0
    return [
        Layout(names=_padded(row, width), first_line=line + 1)
        for line, row in islice(_rows(sheet), TITLE_LINES)
        if any(map(str.strip, row))
    ]


def _below(sheet: Any, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    width = len(layout.names)
    for line, row in islice(_rows(sheet), layout.first_line - 1, None):
        yield line, _padded(row[:width], width) if any(map(str.strip, row[:width])) else []


def _padded(row: list[str], width: int) -> list[str]:
    return row + [""] * (width - len(row))


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # Some programs state a size that would cut rows off.
    for line, cells in enumerate(sheet.iter_rows(), start=1):
        yield line, [_text(cell) for cell in cells]


def _text(cell: Any) -> str:
    if type(cell.value) not in (int, float):
        return cell_text(cell.value)
    text, shown = cell_text(float(cell.value)), cell.number_format
    # An id that is stored as 7 and shown as 007 is 007 to whoever asks for its erasure.
    return text.zfill(len(shown)) if text.isdigit() and set(shown) == {"0"} else text
