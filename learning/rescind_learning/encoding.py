"""From a file to a model's inputs, by the job's declared ranges and categories alone.

No statistic of the data enters, so one person's cells never change another's inputs. Errors and
notes quote cells: they are for whoever holds the file, and never leave a silo.
"""

import re
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rescind_crypto.errors import InputError
from rescind_learning.cells import number
from rescind_learning.data_spec import Data, Feature, Label
from rescind_learning.inputs import ImageInputs, TableInputs
from rescind_learning.models import FIRST_TOKEN
from rescind_learning.persons import Inputs, Labels, in_parts
from rescind_learning.readings import Reading, read_column
from rescind_learning.sources.source import Source

NO_LABEL = -1
_COULD_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def has_label(labels: Labels) -> NDArray[np.bool_]:
    return np.asarray(~np.isnan(labels) if labels.dtype.kind == "f" else labels != NO_LABEL)


class Encoder:
    def __init__(self, source: Source, data: Data) -> None:
        self.source = source
        self._data = data
        self._rows = len(source.lines)
        self.notes: list[str] = []
        """What was tolerated, but may be a mistake."""
        self._require_one_decimal_mark()

    @cached_property
    def rows(self) -> Inputs:
        data, pixels = self._data, self.source.pixels
        if data.image and pixels is not None:
            return ImageInputs(pixels, self._rows, data.image)
        if data.sequence:
            return self._checked(data.sequence.column, None).values
        return TableInputs(self.cells, data)

    @cached_property
    def cells(self) -> NDArray[np.float32]:
        """One column for each feature. Images and sequences have none."""
        cells = np.empty((self._rows, len(self._data.features)), np.float32)
        for place, (name, feature) in enumerate(self._data.features.items()):
            cells[:, place] = self._checked(name, feature.range).values
        return cells

    def inputs(self) -> NDArray[np.float32]:
        """Return all rows at once."""
        self.read_everything()
        return self.rows[np.arange(self._rows)]

    def read_everything(self) -> None:
        """Find now what would otherwise show only when a batch draws that row."""
        rows, image = self.rows, self._data.image
        if image and (brightest := max(part.max() for part in in_parts(rows))) < 0.25:
            low, high = image.range
            self.notes.append(
                f"{self.source.path}: no pixel is above {low + brightest * (high - low):.4g}, and "
                f"the job's range is [{low:g}, {high:g}]. Such dark images train badly: check "
                "data.image.range."
            )

    def labels(self) -> Labels:
        name, range = self._data.label_column, self._data.label.range
        reading = read_column(name, self.source.columns[name], self._data)
        if range:
            self._check_numbers(name, reading, *range)
        elif (cell := reading.example) is not None:
            raise InputError(
                f"{self.source.place(name, cell)}: {cell!r} is none of the job's classes.",
                "Correct the cell, map it under `codes` in a site file, add the value to "
                "data.label.classes, or add it to data.missing to leave such rows out.",
            )
        if reading.missing == self._rows:
            raise InputError(
                f"{self.source.path}: no row has a label in {name!r}.",
                "Fill the column, or correct data.label.column.",
            )
        self._note(name, reading.missing, "empty, so those rows are left out")
        values = reading.values
        return values if range else np.nan_to_num(values, nan=NO_LABEL).astype(np.int64)

    def _checked(self, name: str, range: tuple[float, float] | None) -> Reading:
        reading = read_column(name, self.source.columns[name], self._data)
        if reading.missing == self._rows:
            self.notes.append(f"{self.source.path}, column {name!r}: every value is missing.")
        if range:
            self._check_numbers(name, reading, *range)
        elif self._data.sequence:
            self._check_tokens(name, reading)
        else:
            self._check_categories(name, reading)
        return reading

    def _check_numbers(self, name: str, reading: Reading, low: float, high: float) -> None:
        if (cell := reading.example) is not None:
            raise InputError(
                f"{self.source.place(name, cell)}: {cell!r} is not a number.",
                "Write it without units or thousands separators. If it means that the value "
                "is missing, add it to data.missing, or to `missing` in a site file.",
            )
        self._note(name, reading.outside, f"outside [{low:g}, {high:g}], and set to the nearer end")

    def _check_categories(self, name: str, reading: Reading) -> None:
        if (cell := reading.example) is None:
            return
        if reading.unknown + reading.missing == self._rows:
            categories = self._data.features[name].categories or ()
            raise InputError(
                f"{self.source.place(name, cell)}: neither {cell!r} nor any "
                f"other value is among the categories {', '.join(categories)}.",
                "Map its values under `codes` in a site file (docs/data.md), or correct its "
                "categories in the job.",
            )
        what = f"in no listed category (such as {cell!r}), and read as missing"
        self._note(name, reading.unknown, what)

    def _check_tokens(self, name: str, reading: Reading) -> None:
        if (cell := reading.example) is not None and reading.values.max() < FIRST_TOKEN:
            raise InputError(
                f"{self.source.place(name, cell)}: no token of the column is in the vocabulary.",
                "Correct data.sequence.vocabulary, or give data.sequence.separator.",
            )
        self._note(name, reading.unknown, "sequences with an unlisted token")
        self._note(name, reading.outside, "too long, and keep their last tokens")

    def _require_one_decimal_mark(self) -> None:
        """Stop where `1,234` or `1.234` may be a thousand times what it seems."""
        marked: dict[str, list[tuple[str, str]]] = {".": [], ",": []}
        kinds: dict[str, Feature | Label] = {
            **self._data.features,
            self._data.label_column: self._data.label,
        }
        for name, column in self.source.columns.items():
            for cell in column.texts if name in kinds and kinds[name].range else ():
                for mark, cells in marked.items():
                    if mark in cell and number(cell) is not None:
                        cells.append((name, cell))
        doubtful = {
            mark: [found for found in cells if _COULD_BE_THOUSANDS.fullmatch(found[1].strip())]
            for mark, cells in marked.items()
        }
        decimal = {mark for mark in marked if len(marked[mark]) > len(doubtful[mark])}
        if said := self.source.decimal:
            decimal = {said}
        elif not decimal and self.source.separator != ";":
            decimal = {"."}
        for mark, cells in doubtful.items():
            if cells and decimal != {mark}:
                raise InputError(
                    f"{self.source.place(*cells[0])}: in {cells[0][1]!r}, the {mark!r} may mark "
                    "decimals or thousands.",
                    "Save the file with no thousands separators. If it has none, say which mark is "
                    "its `decimal` in a site file (docs/data.md).",
                )

    def _note(self, name: str, count: int, what: str) -> None:
        if count:
            place = f"{self.source.path}, column {name!r}"
            self.notes.append(f"{place}: {count} of {self._rows} values are {what}.")
