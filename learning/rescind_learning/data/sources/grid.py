"""What all tables share: finding the header, and gathering the wanted columns below it."""

import re
import shlex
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
    """The columns to read from a table, and how to find them."""

    names: Collection[str]
    kept: Collection[str] = ()
    """Further columns, only to be copied. They never decide which sheet or rows are read."""
    headerless: Sequence[Sequence[str]] = ()
    """The column orders that a file with no header may have."""
    and_all_others: bool = False
    id: str | None = None
    """The id column, if it is among the names. It alone then decides where the header is."""
    forgiving: bool = False
    """Whether undecodable bytes spoil only their own cell, and are not an error."""

    @property
    def header_marks(self) -> "Wanted":
        """The columns by which the header or the sheet is recognised.

        If there is an id column, it alone is used, so that a job's choice of columns cannot change
        which rows are read.
        """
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
        if absent := [name for name in self.kept if fold(name) not in set(folded) - {""}]:
            raise _nothing_to_keep(path, absent[0], header)
        names = [*self.names, *self.kept, *(others if self.and_all_others else ())]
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


def find_layout(path: Path, candidates: Sequence[Layout], wanted: Wanted) -> Layout:
    """Return the candidate for the header that has the most wanted names."""
    if not candidates:
        raise InputError(f"{path} is empty.", "Export the table again.")
    if not wanted.names:
        return _likeliest_header(path, candidates)
    marks = wanted.header_marks
    fewest = min(len(marks.absent_from(candidate.names)) for candidate in candidates)
    if fewest < len(marks.names):
        best = [
            candidate
            for candidate in candidates
            if len(marks.absent_from(candidate.names)) == fewest
        ]
        header = max(best, key=_words) if wanted.id else best[0]  # A title may name the id too.
        wanted.places_in(path, header.names)
        return header
    closest = min(candidates, key=lambda candidate: len(wanted.absent_from(candidate.names)))
    if not wanted.headerless and len(wanted.absent_from(closest.names)) < len(wanted.names):
        wanted.places_in(path, closest.names)  # This raises, and names the missing id column.
    if not wanted.headerless:
        raise InputError(
            f"{path} has no header with the columns {', '.join(map(repr, wanted.names))}.",
            "If its columns have other names, map them under `columns` in a site file "
            "(docs/reference/data.md). If it has no header, list them in order under data.columns.",
        )
    top = (
        candidate for candidate in candidates if candidate.first_line == candidates[0].first_line
    )
    first = max(top, key=lambda candidate: len(candidate.names))
    for names in wanted.headerless:
        if fits(first.names, len(names)):
            return Layout(names=names, first_line=1, separator=first.separator)
    raise InputError(
        f"The first row of {path} has {len(first.names)} cells, "
        f"but data.columns lists {len(wanted.headerless[0])}.",
        "List every column in order under data.columns, and remove any title above the rows.",
    )


def _nothing_to_keep(path: Path | str, name: str, header: Sequence[str]) -> InputError:
    remedy = "Correct the name after --keep, or add the column."
    if len(parts := re.findall(r"[^\s,;][^,;]*", name)) > 1:
        remedy = "Name one column each time: " + " ".join(
            f"--keep {shlex.quote(part.strip())}" for part in parts
        )
    return InputError(
        f"{path} has no column {name!r} to keep. It has: {', '.join(header) or 'none'}", remedy
    )


def no_header(path: Path) -> InputError:
    return InputError(
        f"{path} seems to have no header: its first row reads as data.",
        "Add a row of names, or list its columns in order under `header` in a site file "
        "(docs/reference/data.md).",
    )


def _likeliest_header(path: Path, candidates: Sequence[Layout]) -> Layout:
    """Return the first line with the most words, split by the separator that gives the most."""
    lines = (same for _, same in groupby(candidates, key=lambda candidate: candidate.first_line))
    header = max((max(line, key=lambda r: (_words(r), len(r.names))) for line in lines), key=_words)
    if 2 * sum(number(name) is not None for name in header.names) > len(header.names):
        raise no_header(path)
    return header


def _words(candidate: Layout) -> int:
    return sum(any(map(str.isalpha, name)) and number(name) is None for name in candidate.names)


def fits(row: Sequence[str], width: int) -> bool:
    """Return whether a row has `width` cells, ignoring the empty ones that spreadsheets append."""
    return len(row) >= width and not any(map(str.strip, row[width:]))


def gather(
    path: Path,
    layout: Layout,
    rows: Iterable[tuple[int, list[str]]],
    wanted: Wanted,
    unit: str,
    faults: Mapping[int, Fault] | None = None,
) -> Source:
    """Collect the wanted columns from (line, cells) pairs. An empty row has no cells.

    The reader adds to `faults` as it yields the rows. If the table has ids, faults are kept for
    later, because a faulty row may belong to an erased person. Otherwise the first is raised.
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
        # A file that was concatenated from several repeats its header.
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
    """Return whether every cell holds the same word, as after a deletion by hand."""
    is_uniform = len(row) > 1 and row[0] == row[-1] != "" and len(set(row)) == 1
    return is_uniform and number(row[0]) is None
