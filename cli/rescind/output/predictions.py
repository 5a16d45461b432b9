"""A model's predictions as a CSV file."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from rescind_core.errors import InputError
from rescind_core.spreadsheets import escape_formulas
from rescind_learning.bundle.model import Bundle
from rescind_learning.bundle.predictions import Predictions, own_columns
from rescind_learning.spec.cells import fold, number

_ROWS_AT_ONCE = 4096
_LINE = re.compile(r"[^\r\n]+")


def require_free_names(keep: Iterable[str], bundle: Bundle, reasons: int) -> None:
    """Raise if a column to keep has the name of a column of the predictions."""
    taken = set(map(fold, own_columns(bundle.data.label.classes, bundle.times, reasons)))
    if clashes := [name for name in keep if fold(name) in taken]:
        raise InputError(
            f"Cannot keep the column {clashes[0]!r}: the output has its own column of that name.",
            "Rename it in the data, or give it another name under `columns` in a site file "
            "(docs/reference/data.md), and keep it by the new name.",
        )


def write_predictions(out: Path, predictions: Predictions) -> None:
    """Write the kept columns, the prediction, its probabilities and any reasons."""
    with out.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream)
        reasons = predictions.reasons.names.shape[1] if predictions.reasons else 0
        own = own_columns(predictions.classes, predictions.times, reasons)
        writer.writerow(_texts([*predictions.kept, *own]))
        for start in range(0, len(predictions.values), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            writer.writerows(zip(*_columns(predictions, rows), strict=True))


def _columns(predictions: Predictions, rows: slice) -> list[Sequence[str]]:
    values: Sequence[str | float] = predictions.values[rows]
    columns = [
        *(_texts(cells[rows]) for cells in predictions.kept.values()),
        _texts(list(map(str, values))) if predictions.classes else _figures(map(float, values)),
        *map(_figures, predictions.probabilities[rows].T.tolist()),
        *map(_figures, predictions.survival[rows].T.tolist()),
    ]
    if reasons := predictions.reasons:
        for names, effects in zip(reasons.names[rows].T, reasons.effects[rows].T, strict=True):
            columns += [_texts(names.tolist()), _figures(effects.tolist(), digits=4)]
    return columns


def _texts(cells: Sequence[str]) -> Sequence[str]:
    """Return the cells so that a spreadsheet runs none as a formula."""
    # A formula can start after a semicolon as at a cell's start, so one search clears most columns.
    if escape_formulas(joined := ";".join(cells)) == joined:
        return cells
    escaped = {cell: _text(cell) for cell in set(cells)}
    return [escaped[cell] for cell in cells]


def _text(cell: str) -> str:
    """Escape each line of a cell. A number such as -1 is no formula, and stays as it is."""
    if number(cell) is not None:
        return cell
    return _LINE.sub(lambda line: escape_formulas(line[0]), cell)


def _figures(values: Iterable[float], digits: int = 8) -> list[str]:
    return ["" if math.isnan(value) else f"{value:.{digits}g}" for value in values]
