"""The kinds of value that a job file holds."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, Field

Place = tuple[str | int, ...]
"""The keys that lead to a part of a file. In a list, an item's position or its text will do."""


class ValueErrorAt(ValueError):
    """A mistake that a section's validator finds, with its place within that section."""

    def __init__(self, place: Place, message: str) -> None:
        super().__init__(message)
        self.place = place


def _printable(text: str) -> str:
    # Persian and the scripts of India need the two joiners to spell their words.
    if not text.strip() or not text.translate({0x200C: None, 0x200D: None}).isprintable():
        raise ValueError("must be printable text on one line")
    return text


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError("write [lowest, highest], with the first below the second")
    return pair


def is_dataset_name(name: str) -> bool:
    return bool(name.strip()) and name.isprintable() and len(name) <= 100


def require_distinct(values: Iterable[str], what: str, place: Place = ()) -> None:
    if repeated := [value for value, times in Counter(values).items() if times > 1]:
        raise ValueErrorAt(place, f"{what} {repeated[0]!r} stands twice; keep it in one place")


Text = Annotated[str, AfterValidator(_printable)]
Prose = Annotated[
    str, Field(max_length=4000), AfterValidator(lambda text: _printable(" ".join(text.split())))
]
Values = Annotated[tuple[str, ...], Field(min_length=1)]
Range = Annotated[tuple[float, float], AfterValidator(_ascending)]
Count = Annotated[int, Field(ge=1, le=100_000)]
Share = Annotated[float, Field(ge=1e-6, le=1)]
Magnitude = Annotated[float, Field(ge=1e-6, le=1e6)]
