"""What the text of one cell means. The answer never depends on any other cell."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,3})?", re.ASCII)


_DATES = ("%d.%m.%Y", "%Y/%m/%d", "%d-%b-%Y", "%d %b %Y", "%d%b%Y")
_TIMES = ("", " %H:%M", " %H:%M:%S")


def trim(text: str) -> str:
    """Return the text in NFC, without outer spaces. Ids get only this, so `007` is not `7`."""
    return unicodedata.normalize("NFC", text).strip()


def fold(text: str) -> str:
    """Return the trimmed text without letter case or repeated spaces, for loose comparison."""
    return " ".join(trim(text).casefold().split())


def number(text: str) -> Decimal | None:
    """Read a number with a decimal point or a decimal comma."""
    text = text.strip().replace("−", "-")
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def day(text: str, own_format: str | None = None) -> float | None:
    """Read a date as a number of days, with any time of day as a fraction, and any zone ignored.

    Without a site's `own_format` it reads only forms that mean the same everywhere: not 1/2/2027.
    """
    text = text.strip()
    if own_format and (found := _in_format(text, own_format)):
        return _days(found)
    with suppress(ValueError):
        return _days(datetime.fromisoformat(text))
    formats = (date + time for date in _DATES for time in _TIMES)
    return next((_days(found) for one in formats if (found := _in_format(text, one))), None)


def _in_format(text: str, format: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.strptime(text, format)  # noqa: DTZ007
    return None


def _days(moment: datetime) -> float:
    return moment.toordinal() + (moment.hour + moment.minute / 60) / 24


class Vocabulary:
    """Finds the declared value that a cell stands for: `1.0` for `1`, ` Yes` for `yes`."""

    def __init__(self, groups: Iterable[Iterable[str]]) -> None:
        self._exact: dict[str, int] = {}
        self._loose: dict[str | Decimal, int | None] = {}
        for index, values in enumerate(groups):
            for value in values:
                self._exact[trim(value)] = index
                if self._loose.setdefault(_loosen(value), index) != index:
                    self._loose[_loosen(value)] = None  # Two groups differ only in spelling.

    def find(self, cell: str) -> int | None:
        """Return the index of the cell's group."""
        return self._exact.get(trim(cell), self._loose.get(_loosen(cell)))

    def __contains__(self, cell: str) -> bool:
        return self.find(cell) is not None


def _loosen(text: str) -> str | Decimal:
    value = number(text)
    return fold(text) if value is None else value
