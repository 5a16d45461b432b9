"""A site's data as read, before a job gives its cells a meaning."""

import itertools
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rescind_core.errors import InputError

MOST_ROWS = 16_000_000
"""The most rows at one silo. Counts over more would not fit the quantiser's range."""


class Column:
    """A column of text cells. Each distinct text is stored once, and interpreted once."""

    def __init__(self, cells: Iterable[str] = ()) -> None:
        self._texts: defaultdict[str, int] = defaultdict(itertools.count().__next__)
        self._codes = array("I")
        self.extend(cells)

    @classmethod
    def coded(cls, texts: Iterable[str], codes: Any) -> Self:
        """Make a column from texts, and each cell's index among them."""
        column = cls(texts)
        column._codes = array("I", np.array(column._codes, np.uint32).take(codes).tobytes())
        return column

    @property
    def texts(self) -> Iterable[str]:
        return self._texts.keys()

    def extend(self, cells: Iterable[str]) -> None:
        self._codes.extend(map(self._texts.__getitem__, cells))

    def map(self, meaning: Callable[[str], object], dtype: DTypeLike) -> NDArray[Any]:
        return np.array([meaning(text) for text in self._texts], dtype).take(self._codes, axis=0)

    def recoded(self, recode: Callable[[str], str]) -> Self:
        return self.coded(map(recode, self._texts), self._codes)

    def only(self, rows: NDArray[np.bool_]) -> Self:
        """Return a column of only these rows, which keeps no text of the others."""
        texts = list(self._texts)
        kept, codes = np.unique(np.asarray(self._codes)[rows], return_inverse=True)
        return self.coded([texts[code] for code in kept.tolist()], codes)

    def counts(self) -> dict[str, int]:
        return dict(zip(self._texts, np.bincount(self._codes).tolist(), strict=False))

    def first_row(self, cell: str) -> int:
        return self._codes.index(self._texts[cell])


class Pixels(Protocol):
    """Images with their channels first. They are read when they are asked for."""

    def __getitem__(self, rows: NDArray[np.intp], /) -> NDArray[Any]: ...


@dataclass(frozen=True)
class _SomePixels:
    pixels: Pixels
    places: NDArray[np.intp]

    def __getitem__(self, rows: NDArray[np.intp]) -> NDArray[Any]:
        return self.pixels[self.places[rows]]


@dataclass(frozen=True)
class Fault:
    """Why a row cannot be read whole. It quotes no cell."""

    what: str
    remedy: str

    def at(self, path: Path | str, unit: str, line: int) -> InputError:
        return InputError(f"{path}, {unit} {line}, {self.what}.", self.remedy)


@dataclass(frozen=True, kw_only=True)
class Source:
    path: Path | str
    columns: dict[str, Column]
    kept: dict[str, Column] = field(default_factory=dict)
    """Columns to copy beside a result. A site file's codes and `missing` do not change them."""
    lines: Sequence[int]
    """Where in the file each row is, for messages."""
    unit: str = "row"
    header: Sequence[str] = ()
    gaps: Sequence[int] = ()
    """The empty rows and repeated headers that stood between rows."""
    separator: str = ","
    decimal: str | None = None
    """The decimal mark, if a site file declares it."""
    date_format: str | None = None
    """How dates are written, if a site file declares it."""
    pixels: Pixels | None = None
    faults: dict[int, Fault] = field(default_factory=dict)
    """By line. The cells that could not be read are empty."""
    is_whole: bool = True
    """False for a selection of rows, which may be empty."""

    def __post_init__(self) -> None:
        if self.is_whole and not self.lines:
            raise InputError(f"{self.path} has a header but no rows.", "Export the table again.")
        require_few_enough(self.path, len(self.lines))

    def only(self, rows: NDArray[np.bool_]) -> Self:
        """Return only these rows, if any. They keep their line numbers for messages."""
        if rows.all():
            return self
        lines = np.asarray(self.lines, np.uint32)[rows]
        faulty = lines[np.isin(lines, list(self.faults))].tolist()
        return replace(
            self,
            columns={name: column.only(rows) for name, column in self.columns.items()},
            kept={name: column.only(rows) for name, column in self.kept.items()},
            lines=array("I", lines.tobytes()),
            pixels=None if self.pixels is None else _SomePixels(self.pixels, np.flatnonzero(rows)),
            faults={line: self.faults[line] for line in faulty},
            is_whole=False,
        )

    def place(self, column: str, cell: str) -> str:
        """Return where a cell's text first occurs, for a message."""
        line = self.lines[self.columns[column].first_row(cell)]
        return f"{self.path}, {self.unit} {line}, column {column!r}"


def require_few_enough(path: Path | str, rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(
            f"{path} has more than {MOST_ROWS:,} rows, which is the limit for one silo.",
            "Export a sample of the persons, or split them between two silos.",
        )
