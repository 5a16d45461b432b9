"""A site's data as read, before a job gives its cells a meaning."""

import itertools
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rescind_crypto.errors import InputError

MOST_ROWS = 16_000_000
"""Counts over more persons would not fit their fixed-point grid."""


class Column:
    """Text cells, with each distinct text stored, and later interpreted, once."""

    def __init__(self, cells: Iterable[str] = ()) -> None:
        self._texts: defaultdict[str, int] = defaultdict(itertools.count().__next__)
        self._codes = array("I")
        self.extend(cells)

    @classmethod
    def coded(cls, texts: Iterable[str], codes: Any) -> Self:
        """Make a column whose cells are given by their place among the texts."""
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

    def counts(self) -> dict[str, int]:
        return dict(zip(self._texts, np.bincount(self._codes).tolist(), strict=False))

    def first_row(self, cell: str) -> int:
        return self._codes.index(self._texts[cell])


class Pixels(Protocol):
    """Images with their channels first. They are read when they are asked for."""

    def __getitem__(self, rows: NDArray[np.intp], /) -> NDArray[Any]: ...


@dataclass(frozen=True, kw_only=True)
class Source:
    path: Path | str
    columns: dict[str, Column]
    lines: Sequence[int]
    """Where in the file each row is, for messages."""
    unit: str = "row"
    header: Sequence[str] = ()
    gaps: Sequence[int] = ()
    """The empty rows and repeated headers that stood between rows."""
    separator: str = ","
    decimal: str | None = None
    """The mark, if the site has said which."""
    pixels: Pixels | None = None

    def __post_init__(self) -> None:
        if not self.lines:
            raise InputError(f"{self.path} has a header but no rows.", "Export the table again.")
        require_few_enough(self.path, len(self.lines))

    def place(self, column: str, cell: str) -> str:
        """Say where a cell first occurs."""
        line = self.lines[self.columns[column].first_row(cell)]
        return f"{self.path}, {self.unit} {line}, column {column!r}"


def require_few_enough(path: Path | str, rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(
            f"{path} has more than {MOST_ROWS:,} rows, which is the limit for one silo.",
            "Export a sample of the persons, or split them between two silos.",
        )
