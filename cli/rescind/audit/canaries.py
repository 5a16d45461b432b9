"""Made-up persons, each unlike all others, and the file that holds them."""

import csv
import math
import string
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rescind_core.errors import InputError
from rescind_learning.data.sources import DEFAULT_IMAGE_ID
from rescind_learning.data.sources.site import Extract, Site
from rescind_learning.spec.cells import Vocabulary
from rescind_learning.spec.data_spec import Data, Event, Image, Time

FEATURE = "rescind canary"
"""A table's added feature. Each canary has a category of its own in it."""
MOST_LABELS = 10
_BLOCKS, _WORDS, _LETTERS = 16, 4, 5
_FIRST_DAY = date(2000, 1, 1)

Cells = dict[str, str]


def categories(count: int) -> tuple[str, ...]:
    """Return the categories of `FEATURE`. They are equally long, and no real cell begins so."""
    return tuple(f"~canary{number:05}" for number in range(count))


@dataclass(frozen=True)
class Canaries:
    data: Data
    cells: list[Cells]
    """Each canary's cells. All other columns are blank."""
    labels: NDArray[np.intp]
    """A number for each canary, which is the same for those with the same label."""
    pixels: NDArray[np.uint8] | None

    def write(self, stem: Path, rows: Sequence[tuple[str, int | None]]) -> Extract:
        """Write a file with a row for each id and canary. With None, the row is blank."""
        data = self.data
        person = data.person or (DEFAULT_IMAGE_ID if data.image else None)
        names = dict.fromkeys([*filter(None, [person]), *data.label_columns, *data.input_columns])
        lines = [
            ({} if canary is None else self.cells[canary]) | {person or "": id}
            for id, canary in rows
        ]
        table = [[line.get(name, "") for name in names] for line in lines]
        if self.pixels is not None:
            arrays: dict[str, Any] = dict(zip(names, np.array(table).T, strict=True))
            images = self.pixels[[canary or 0 for _, canary in rows]]
            np.savez(path := stem.with_suffix(".npz"), x=images, **arrays)
        else:
            with (path := stem.with_suffix(".csv")).open("w", encoding="utf-8", newline="") as file:
                # The last column keeps a blank row from being skipped, which would renumber all.
                csv.writer(file).writerows([[*names, "~"], *([*row, "~"] for row in table)])
        return Extract(path, Site(decimal="."))


def make_up(data: Data, count: int) -> Canaries:
    """Return canaries with random labels. A table must already have `FEATURE`."""
    random, choices = np.random.default_rng(0), _labels(data)  # Only who is in must be secret.
    labels = random.integers(len(choices), size=count)
    inputs = _inputs(data, count, random)
    return Canaries(
        data,
        [choices[label] | own for label, own in zip(labels, inputs, strict=True)],
        labels,
        _images(data.image, count, random) if data.image else None,
    )


def _inputs(data: Data, count: int, random: np.random.Generator) -> list[Cells]:
    if data.features:
        return [{FEATURE: category} for category in categories(count)]
    if tokens := data.sequence:
        drawn = random.choice(tokens.vocabulary, (count, tokens.length))
        return [{tokens.column: (tokens.separator or " ").join(row)} for row in drawn]
    if data.text:
        drawn = random.choice(list(string.ascii_lowercase), (count, _WORDS, _LETTERS))
        return [{data.text.column: " ".join(map("".join, words))} for words in drawn]
    return [{}] * count


def _images(image: Image, count: int, random: np.random.Generator) -> NDArray[np.uint8]:
    """Return patterns of dark and bright blocks. Finer noise would look all alike after pooling."""
    dark, bright = math.ceil(max(0, image.range[0])), math.floor(min(255, image.range[1]))
    if dark >= bright:
        raise InputError(
            "The audit's made-up images have pixels from 0 to 255, outside data.image.range.",
            "Audit a copy of the job whose range includes those values.",
        )
    channels, *sides = image.shape
    blocks = random.choice(np.array([dark, bright], np.uint8), (count, channels, _BLOCKS, _BLOCKS))
    down, across = (np.arange(side) * _BLOCKS // side for side in sides)
    return blocks[:, :, down[:, None], across]


def _labels(data: Data) -> list[Cells]:
    """Return the cells of some labels that lie far apart."""
    label = data.label
    if label.time and label.event:
        return _survival_labels(label.time, label.event)
    if label.range:
        return [{data.label_column: _number(label.range, share)} for share in (0.013, 0.987)]
    missing = Vocabulary([data.missing])
    spellings = (
        [cell for cell in cells if cell not in missing] for cells in label.classes.values()
    )
    return [{data.label_column: cells[0]} for cells in spellings if cells][:MOST_LABELS]


def _survival_labels(time: Time, event: Event) -> list[Cells]:
    def after(share: float) -> Cells:
        if not time.days_between:
            return {time.column: _number(time.range, share)}
        last = _FIRST_DAY + timedelta(days=round(float(_number(time.range, share))))
        return dict(zip(time.days_between, map(str, (_FIRST_DAY, last)), strict=True))

    censored = event.censored[0] if event.censored else "~no event"
    return [after(0.013) | {event.column: event.values[0]}, after(0.987) | {event.column: censored}]


def _number(span: tuple[float, float], share: float) -> str:
    """Return a number inside a range. Its ends will not do, as they often stand for "missing"."""
    return np.format_float_positional(span[0] + share * (span[1] - span[0]), trim="-")
