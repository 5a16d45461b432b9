"""What all tables share: finding the header, and gathering the wanted columns below it."""

from array import array
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from rescind_core.errors import InputError
from rescind_learning.data.sources.source import Column, Fault, Source, require_few_enough
from rescind_learning.spec.cells import fold, number

TITLE_LINES = 30
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True, kw_only=True)
class Wanted:
    names: Collection[str]
    headerless: Sequence[Sequence[str]] = ()
    """The orders that a file with no header may have."""
    and_all_others: bool = False
    id: str | None = None
    """The id column, if it is among the names. It alone then decides where the header is."""
    forgiving: bool = False
    """Whether bytes that are no text spoil only their own cell."""

    @property
    def landmarks(self) -> "Wanted":
        """Return what a header or a sheet is known by. A job must not choose who the rows are."""
        return Wanted(names=[self.id]) if self.id else self

    def absent_from(self, header: Sequence[str]) -> list[str]:
        present = set(map(fold, header))
        return [name for name in self.names if fold(name) not in present]

    def places_in(self, path: Path | str, header: Sequence[str]) -> dict[str, int]:
        if absent := self.absent_from(header):
            raise InputError(
                f"{path} has no column {', '.join(map(repr, absent))}. "
                f"Its header is: {', '.join(header)}",
                "Rename or add the column, or give its name at this site under `columns` in a "
                "site file (docs/reference/data.md).",
            )
        folded, asked = list(map(fold, header)), set(map(fold, self.names))
        others = (name.strip() for name in header if fold(name) not in {"", *asked})
        names = [*self.names, *(others if self.and_all_others else ())]
        if twice := [name for name in names if folded.count(fold(name)) > 1]:
            raise InputError(
                f"{path} has two columns named {twice[0]!r}.",
                "Rename or remove one. If the file has no header, add one.",
            )
        return {name: folded.index(fold(name)) for name in names}


@dataclass(frozen=True, kw_only=True)
class Layout:
    names: Sequence[str]
    first_line: int
    separator: str = ","

    @property
    def width(self) -> int:
        return max(place for place, name in enumerate(self.names, start=1) if name.strip())


def find_layout(path: Path, readings: Sequence[Layout], wanted: Wanted) -> Layout:
    """Of the ways to read the top lines as a header, take the one with the most wanted names."""
    if not readings:
        raise InputError(f"{path} is empty.", "Export the table again.")
    if not wanted.names:
        return _likeliest_header(path, readings)
    marks = wanted.landmarks
    fewest = min(len(marks.absent_from(reading.names)) for reading in readings)
    if fewest < len(marks.names):
        best = [reading for reading in readings if len(marks.absent_from(reading.names)) == fewest]
        header = max(best, key=_words) if wanted.id else best[0]  # A title may name the id too.
        wanted.places_in(path, header.names)
        return header
    closest = min(readings, key=lambda reading: len(wanted.absent_from(reading.names)))
    if not wanted.headerless and len(wanted.absent_from(closest.names)) < len(wanted.names):
        wanted.places_in(path, closest.names)  # It names the id column as the one that is absent.
    if not wanted.headerless:
        raise InputError(
            f"{path} has no header with the columns {', '.join(map(repr, wanted.names))}.",
            "Check that it is the right file. If its columns have other names, map them in a site "
            "file (docs/reference/data.md). If it has no header, list them in order under data.columns.",
        )
    top = (reading for reading in readings if reading.first_line == readings[0].first_line)
    first = max(top, key=lambda reading: len(reading.names))
    for names in wanted.headerless:
        if fits(first.names, len(names)):
            return Layout(names=names, first_line=1, separator=first.separator)
    raise InputError(
        f"The first row of {path} has {len(first.names)} cells, "
        f"but data.columns lists {len(wanted.headerless[0])}.",
        "List every column of the file in order, and remove any title above the rows.",
    )


def no_header(path: Path) -> InputError:
    return InputError(
        f"{path} seems to have no header: its first row reads as data.",
        "Add a row of names, or list its columns in order under `header` in a site file "
        "(docs/reference/data.md).",
    )


def _likeliest_header(path: Path, readings: Sequence[Layout]) -> Layout:
    """Take the first line with the most words, cut by the separator that gives it the most."""
    lines = (same for _, same in groupby(readings, key=lambda reading: reading.first_line))
    header = max((max(line, key=lambda r: (_words(r), len(r.names))) for line in lines), key=_words)
    if 2 * sum(number(name) is not None for name in header.names) > len(header.names):
        raise no_header(path)
    return header


def _words(reading: Layout) -> int:
    return sum(any(map(str.isalpha, name)) and number(name) is None for name in reading.names)


def fits(row: Sequence[str], width: int) -> bool:
    """Spreadsheets pad rows with empty cells, so those may stand past the last column."""
    return len(row) >= width and not any(map(str.strip, row[width:]))


def gather(
    path: Path,
    layout: Layout,
    rows: Iterable[tuple[int, list[str]]],
    wanted: Wanted,
    unit: str,
    faults: Mapping[int, Fault] | None = None,
) -> Source:
    """Take each row with its line. An empty one comes with no cells.

    `faults` fills up as the rows are drawn. Rows with ids keep theirs for later, since a faulty row
    may be an erased person's. In any other table, the first is raised.
    """
    places = wanted.places_in(path, layout.names)
    columns = {name: Column() for name in places}
    lines, empty, header = array("I"), array("I"), list(layout.names)
    held: list[list[str]] = []

    def store() -> None:
        for name, place in places.items():
            columns[name].extend([row[place] for row in held])
        held.clear()
        require_few_enough(path, len(lines))

    for line, row in rows:
        if faults and line in faults and not wanted.id:
            raise faults[line].at(path, unit, line)
        # Joined files repeat their header.
        if not row or row == header or (wanted.id and _is_overwritten(row)):
            empty.append(line)
            continue
        lines.append(line)
        held.append(row)
        if len(held) == _ROWS_AT_ONCE:
            store()
    store()
    return Source(
        path=path,
        columns=columns,
        lines=lines,
        unit=unit,
        header=header,
        gaps=[line for line in empty if lines and lines[0] < line < lines[-1]],
        separator=layout.separator,
        faults={line: faults[line] for line in lines if line in faults} if faults else {},
    )


def _is_overwritten(row: Sequence[str]) -> bool:
    """Say whether every cell holds the same word, as after a deletion by hand."""
    is_uniform = len(row) > 1 and row[0] == row[-1] != "" and len(set(row)) == 1
    return is_uniform and number(row[0]) is None
