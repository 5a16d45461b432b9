"""Telling a decimal mark from a thousands separator: `1.250` is 1.25 or 1250."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from rescind_learning.data.sources.typed import Number
from rescind_learning.spec.cells import number

_COULD_BE_THOUSANDS = re.compile(r"[+−-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = {
    ",": re.compile(r"[+−-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
    ".": re.compile(r"[+−-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
}
_FAR_OUTSIDE = 10


@dataclass(frozen=True, kw_only=True)
class Marks:
    """How one source writes numbers."""

    decimal: str = ""
    """The decimal mark, or "" if it is not known."""
    declared: bool = False
    """Whether a site file declares it. Only then does the other mark separate thousands."""
    separator: str = ","

    def read(self, cell: str, range: tuple[float, float]) -> Decimal | None:
        """Return a cell's number, or None if it is not one or is ambiguous."""
        is_text = not isinstance(cell, Number)
        if self.declared and is_text and _GROUPED[self.decimal].fullmatch(cell.strip()):
            return number(cell.replace("." if self.decimal == "," else ",", ""))
        return None if self.in_doubt(cell, range) else number(cell)

    def in_doubt(self, cell: str, range: tuple[float, float]) -> bool:
        """Return whether the cell's mark could be a decimal mark or a thousands separator."""
        if self.declared or (mark := _doubtful_mark(cell)) in (None, self.decimal):
            return False
        if mark == "." and not self.decimal and self.separator != ";":
            # In a column that goes up to 10, `1.250` is not 1250.
            return 1000 * abs(float(number(cell) or 0)) <= _FAR_OUTSIDE * max(map(abs, range))
        return True


def decimal_mark_of(cells: Iterable[str]) -> str:
    """Return the mark that cells such as `0.5` or `12,75` prove, or "" for neither or both."""
    proven: set[str] = set()
    for cell in cells:
        for mark in ".,":
            is_news = mark in cell and mark not in proven and not isinstance(cell, Number)
            if is_news and number(cell) is not None and not _doubtful_mark(cell):
                proven.add(mark)
    return proven.pop() if len(proven) == 1 else ""


def _doubtful_mark(cell: str) -> str | None:
    found = None if isinstance(cell, Number) else _COULD_BE_THOUSANDS.fullmatch(cell.strip())
    return found[1] if found else None
