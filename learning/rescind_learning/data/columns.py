"""Reading one column's cells as numbers, using only the range or values that the job declares."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rescind_learning.data.decimal_marks import Marks
from rescind_learning.data.sources.source import Column
from rescind_learning.labels import label_kind
from rescind_learning.spec.cells import Vocabulary
from rescind_learning.spec.data_spec import FIRST_TOKEN, Data, Tokens


@dataclass(frozen=True, kw_only=True)
class Reading:
    values: NDArray[np.float32]
    """NaN where a cell is missing or unknown."""
    missing: int
    """How many cells are blank, or hold a marker for missing."""
    unknown: int
    """How many cells are not a number, in no category, or have an unlisted token."""
    example: str | None
    """The first unknown cell."""
    outside: int = 0
    """How many cells are outside the range, or longer than a sequence may be."""


def read_column(name: str, column: Column, data: Data, marks: Marks) -> Reading:
    """Read a feature, the sequence or the label."""
    if data.sequence and name == data.sequence.column:
        return _tokens(column, data.sequence, Vocabulary([["", *data.missing]]))
    if feature := data.features.get(name):
        missing = Vocabulary([["", *data.missing, *feature.missing]])
        range = feature.range
        groups: Iterable[Sequence[str]] = ([category] for category in feature.categories or ())
    else:
        missing, label = Vocabulary([["", *data.missing]]), label_kind(data).columns[name]
        range, groups = label.range, label.groups.values()
    if range:
        return _numbers(column, *range, missing, marks)
    return _read(column, Vocabulary(groups).find, missing)


def _numbers(column: Column, low: float, high: float, missing: Vocabulary, marks: Marks) -> Reading:
    """Map the range to [−1, 1]. A value outside takes the nearer end."""
    outside: set[str] = set()

    def meaning(cell: str) -> float | None:
        if cell in missing or (exact := marks.read(cell, (low, high))) is None:
            return None
        if not low <= (value := float(exact)) <= high:
            outside.add(cell)
        return 2 * (min(high, max(low, value)) - low) / (high - low) - 1

    return _read(column, meaning, missing, outside)


def _read(
    column: Column,
    meaning: Callable[[str], float | None],
    missing: Vocabulary,
    outside: Iterable[str] = (),
) -> Reading:
    counts = column.counts()
    meanings = {cell: meaning(cell) for cell in counts}
    blank = [cell for cell, value in meanings.items() if value is None]
    unknown = [cell for cell in blank if cell not in missing]
    unread, strange = (sum(counts[cell] for cell in cells) for cells in (blank, unknown))
    return Reading(
        values=column.map(lambda c: math.nan if meanings[c] is None else meanings[c], np.float32),
        missing=unread - strange,
        unknown=strange,
        example=next(iter(unknown), None),
        outside=sum(counts[cell] for cell in outside),
    )


def _tokens(column: Column, sequence: Tokens, missing: Vocabulary) -> Reading:
    """Keep the last tokens of a long sequence, and pad a short one in front."""
    find = functools.cache(Vocabulary([token] for token in sequence.vocabulary).find)
    counts, empty, unknown, long = column.counts(), [], [], []

    def meaning(cell: str) -> NDArray[np.float32]:
        tokens = [token for token in cell.split(sequence.separator) if token.strip()]
        if not tokens or (len(tokens) == 1 and find(tokens[0]) is None and cell in missing):
            tokens = []
            empty.append(cell)
        if len(tokens) > sequence.length:
            long.append(cell)
        found = [find(token) for token in tokens[-sequence.length :]]
        if None in found:
            unknown.append(cell)
        numbers = [FIRST_TOKEN + (-1 if place is None else place) for place in found]
        return np.array([0] * (sequence.length - len(numbers)) + numbers, np.float32)

    return Reading(
        values=column.map(meaning, np.float32).reshape(-1, sequence.length),
        missing=sum(counts[cell] for cell in empty),
        unknown=sum(counts[cell] for cell in unknown),
        example=next(iter(unknown), None),
        outside=sum(counts[cell] for cell in long),
    )
