"""A typed value as the text that a CSV file of the same table would hold."""

import math
from decimal import Decimal

import numpy as np

_EXACT: dict[type, float] = {float: 1e15, np.float32: 2.0**24}
"""Below these, a whole number has lost no digit. Spreadsheets keep fifteen."""


class Number(str):
    """The text of a cell that was typed as a number, so its point is certainly a decimal mark."""

    __slots__ = ()


class Formatted(str):
    """An id as its cell's format shows it."""

    unformatted: str


def cell_text(value: object) -> str:
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float() | np.floating():
            if math.isnan(value):
                return ""
            if abs(float(value)) >= _EXACT.get(type(value), 1e15):  # Refused, if it is an id.
                return Number(np.format_float_scientific(value, trim="-"))
            return Number(np.format_float_positional(value, trim="-"))
        case Decimal():
            return "" if value.is_nan() else Number(f"{value:f}")
        case bytes():
            return value.hex()
        case list():
            return " ".join(map(cell_text, value))
    return str(value)
