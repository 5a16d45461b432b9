"""Parquet files, and tables that a Python program holds."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rescind_core.errors import InputError
from rescind_learning.data.sources.grid import Wanted
from rescind_learning.data.sources.source import Column, Source, require_few_enough
from rescind_learning.data.sources.typed import cell_text

_IN_MEMORY = "The table"


def read_parquet(path: Path, wanted: Wanted) -> Source:
    with path.open("rb") as stream:
        try:
            file = pq.ParquetFile(stream)
            header, rows = file.schema_arrow.names, file.metadata.num_rows
            require_few_enough(path, rows)
            columns = {
                name: _column(file.read([header[place]]).column(0))
                for name, place in wanted.places_in(path, header).items()
            }
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"{path} is not a whole Parquet file: {error}", "Export or copy it again."
            ) from None
    return Source(path=path, columns=columns, lines=range(1, rows + 1), header=header)


def as_table(rows: Any) -> Any:
    """Return a list of dictionaries, a dictionary of columns, or a data frame as an Arrow table."""
    try:
        if isinstance(rows, list):
            names = dict.fromkeys(name for row in rows for name in row)
            rows = {name: [row.get(name) for row in rows] for name in names}
        try:
            return pa.table(rows)
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            rows = rows.reset_index() if hasattr(rows, "reset_index") else rows  # It may be the id.
            return pa.table({str(name): _typed_or_text(cells) for name, cells in rows.items()})
    except (pa.ArrowException, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"The rows are not a table: {error}",
            "Pass a path, a data frame, a list of dictionaries or a dictionary of columns.",
        ) from None


def _typed_or_text(cells: Any) -> Any:
    """Return a column. One of mixed types, as 7 beside "<5", holds what a CSV file would."""
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        plain = (
            one if type(one) is int else pa.scalar(one, from_pandas=True).as_py() for one in cells
        )
        return pa.array(map(cell_text, plain), pa.string())


def read_objects(rows: Any, wanted: Wanted) -> Source:
    table = as_table(rows)
    places = wanted.places_in(_IN_MEMORY, table.column_names)
    columns = {name: _column(table.column(place)) for name, place in places.items()}
    return Source(path=_IN_MEMORY, columns=columns, lines=range(1, len(table) + 1))


def _column(cells: Any) -> Column:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_nested(cells.type) or pa.types.is_null(cells.type):
        return Column(map(cell_text, cells.to_pylist()))
    coded = cells.combine_chunks().dictionary_encode(null_encoding="encode")
    values = coded.dictionary.to_pylist()
    if pa.types.is_float32(cells.type):  # Otherwise 0.1 would read as 0.10000000149.
        values = np.array(values, np.float32)
    return Column.coded(map(cell_text, values), coded.indices.to_numpy())
