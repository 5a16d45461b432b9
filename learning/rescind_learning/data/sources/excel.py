"""Excel workbooks. A formula counts as its saved value, and a merged cell in each of its places."""

import warnings
import zipfile
import zlib
from collections.abc import Container, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from rescind_core.errors import InputError
from rescind_learning.data.sources.excel_formats import shown
from rescind_learning.data.sources.grid import TITLE_LINES, Layout, Wanted, find_layout, gather
from rescind_learning.data.sources.sheet_xml import sheet_details
from rescind_learning.data.sources.source import Fault, Source
from rescind_learning.data.sources.typed import Formatted, cell_text
from rescind_learning.spec.cells import fold

# These warnings are about styles and validation rules, which do not affect a cell's value.
warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")


def read_excel(path: Path, wanted: Wanted, sheet: str | None) -> Source:
    with _sheets(path) as sheets:
        chosen = _choose(path, sheets, wanted, sheet)
        layout = find_layout(path, _header_candidates(chosen, wanted), wanted)
        faults: dict[int, Fault] = {}
        rows = _below(chosen, layout, wanted.places_in(path, layout.names), wanted, faults)
        return gather(path, layout, rows, wanted, "row", faults)


def sheet_among_several(path: Path, wanted: Wanted) -> str | None:
    """Return the name of the sheet with the wanted columns, or None if there is no other."""
    with _sheets(path) as sheets:
        return _choose(path, sheets, wanted, None).title if len(sheets) > 1 else None


@contextmanager
def _sheets(path: Path) -> Iterator[list[Any]]:
    try:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            yield book.worksheets
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError):
        raise InputError(
            f"{path} is not an Excel workbook, or it is damaged or has a password.",
            "Open it, and save it as .xlsx without a password.",
        ) from None


def _choose(path: Path, sheets: list[Any], wanted: Wanted, named: str | None) -> Any:
    """Return the named sheet, or else the only one that has the wanted columns."""
    if named is not None:
        found = [sheet for sheet in sheets if fold(sheet.title) == fold(named)]
    else:
        absent = {
            sheet: min(
                len(wanted.header_marks.absent_from(candidate.names)) for candidate in candidates
            )
            for sheet in sheets
            if (candidates := _header_candidates(sheet, wanted))
        }
        found = [sheet for sheet in absent if absent[sheet] == min(absent.values())] or sheets[:1]
    if len(found) != 1:
        problem = "several sheets that could hold the rows" if found else f"no sheet {named!r}"
        raise InputError(
            f"{path} has {problem}: {', '.join(sheet.title for sheet in found or sheets)}.",
            "Name one under `sheet` in a site file (docs/reference/data.md).",
        )
    return found[0]


def _header_candidates(sheet: Any, wanted: Wanted) -> list[Layout]:
    """Return each top row as a possible header, padded, as a sheet omits trailing empty cells."""
    width = len(wanted.headerless[0]) if wanted.headerless else 0
    return [
        Layout(names=_padded(row, width), first_line=line + 1)
        for line, row in islice(_rows(sheet, ()), TITLE_LINES)
        if any(map(str.strip, row))
    ]


def _below(
    sheet: Any, layout: Layout, places: dict[str, int], wanted: Wanted, faults: dict[int, Fault]
) -> Iterator[tuple[int, list[str]]]:
    with sheet._get_source() as xml:  # openpyxl has no public way to a sheet's own file.
        details = sheet_details(xml)
    width, names = len(layout.names), {place: name for name, place in places.items()}
    # A column that is only copied may be an id as well.
    ids = {places[name] for name in wanted.kept} - {places[name] for name in wanted.names}
    ids |= {places[wanted.id]} if wanted.id else set()
    merged: list[tuple[range, int, str]] = []
    for line, cells in islice(_rows(sheet, ids), layout.first_line - 1, None):
        row = _padded(cells[:width], width)
        merged = [one for one in merged if line <= one[1]]
        for columns, last in details.merged.get(line, ()):
            if columns.start < width:
                merged.append((columns, last, row[columns.start]))
        for columns, _, text in merged:
            for place in columns[: width - columns.start]:
                row[place] = text
        if unsaved := [names[place] for place in details.unsaved.get(line, ()) if place in names]:
            faults[line] = Fault(
                f"column {unsaved[0]!r}: its formula has no saved value",
                "Open the workbook in a spreadsheet, and save it, so that it is calculated.",
            )
        yield line, row if any(map(str.strip, row)) else []


def _padded(row: list[str], width: int) -> list[str]:
    return row + [""] * (width - len(row))


def _rows(sheet: Any, ids: Container[int]) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # Some programs state a size that would cut rows off.
    for line, cells in enumerate(sheet.iter_rows(), start=1):
        yield line, [_id(cell) if n in ids else _text(cell) for n, cell in enumerate(cells)]


def _text(cell: Any) -> str:
    if type(cell.value) not in (int, float):
        return cell_text(cell.value)
    text, format = cell_text(float(cell.value)), cell.number_format
    return text.zfill(len(format)) if text.isdigit() and set(format) == {"0"} else text


def _id(cell: Any) -> str:
    """Return an id as its cell displays it.

    One that is stored as 42 and shown as P-0042 is P-0042 to whoever asks for its erasure.
    """
    text = _text(cell)
    if type(cell.value) not in (int, float) or not text.isdigit():
        return text
    id = Formatted(shown(text, cell.number_format))
    id.unformatted = text
    return text if id == text else id
