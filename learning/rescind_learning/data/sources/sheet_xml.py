"""A sheet's merged cells and unsaved formulas, which openpyxl omits when it streams the sheet."""

from dataclasses import dataclass, field
from typing import IO

from openpyxl.utils.cell import coordinate_to_tuple
from openpyxl.xml.constants import SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

_ROW, _FORMULA, _VALUE, _MERGED = (
    f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("row", "f", "v", "mergeCell")
)


@dataclass(frozen=True)
class SheetDetails:
    """Rows count from 1, as in the sheet, and columns from 0."""

    merged: dict[int, list[tuple[range, int]]] = field(default_factory=dict)
    """By its first row: the columns and the last row of each merged range."""
    unsaved: dict[int, list[int]] = field(default_factory=dict)
    """By row: the columns whose formula was never calculated."""


def sheet_details(xml: IO[bytes]) -> SheetDetails:
    found, line = SheetDetails(), 0
    for _, element in iterparse(xml):
        if element.tag == _MERGED:
            first, _, last = element.get("ref").partition(":")
            (top, left), (bottom, right) = map(coordinate_to_tuple, (first, last or first))
            found.merged.setdefault(top, []).append((range(left - 1, right), bottom))
        elif element.tag == _ROW:
            line = int(element.get("r", line + 1))
            for place, cell in enumerate(element):
                value = cell.findtext(_VALUE)
                is_saved = value or (value == "" and cell.get("t") == "str")  # As of `=""`.
                if not is_saved and cell.find(_FORMULA) is not None:
                    column = coordinate_to_tuple(cell.get("r"))[1] - 1 if cell.get("r") else place
                    found.unsaved.setdefault(line, []).append(column)
            element.clear()
    return found
