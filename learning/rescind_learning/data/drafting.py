"""Drafting a job's `data` section from one site's file, and its `refresh` section.

The draft comes from private data, so it must be reviewed before other parties see it.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from rescind_core.errors import InputError
from rescind_core.file_errors import explained
from rescind_learning.data.sources import DEFAULT_IMAGE_ID, read_table
from rescind_learning.data.sources.grid import Wanted, no_header
from rescind_learning.data.sources.manifest import FILE_COLUMN, MANIFEST
from rescind_learning.data.sources.npz import read_npz
from rescind_learning.data.sources.site import Extract
from rescind_learning.data.sources.source import Column, Source
from rescind_learning.spec.cells import Vocabulary, fold, number, trim

WARNING = (
    "These ranges and categories were read from private data, and so are not public. Every party "
    "reads the job, and ε does not cover it. Replace them with what is known beforehand."
)
_REFRESH = (
    "# Train again each month, which makes every erasure exact. A person's data is in at most",
    "# `times` trainings. `rescind plan` shows how many your numbers of persons can bear.",
    "refresh: {times: 12, every_days: 30}",
)
_MARKERS = ("?", "-", ".", "NA", "N/A", "#N/A", "NaN", "NULL")
_LOOKS_LIKE_AN_ID = re.compile(r"(^|[\W_])(id|nbr|nr|no|number|mrn)$", re.IGNORECASE)
_MOST_CATEGORIES, _MOST_CODES, _MOST_CLASSES = 50, 8, 20
_RARE = 5  # A value that so few rows hold may point at a person.


def draft(extract: Extract, *, label: str | None, person: str | None) -> str:
    """Return the draft as YAML, with a comment wherever a person has to decide."""
    source, site = read_all(extract, [name for name in (label, person) if name]), extract.site
    is_named = label or person or site.header or site.query or source.pixels is not None
    if not is_named and _begins_with_data(source):
        raise no_header(extract.path)
    job_names = {fold(own): name for name, own in site.columns.items()}
    columns = {job_names.get(fold(own), own): cells for own, cells in source.columns.items()}
    columns = {name: cells.recoded(site.recoding(name)) for name, cells in columns.items()}
    image = image_shape(extract, source)
    if image:
        person = person or next((n for n in columns if fold(n) == DEFAULT_IMAGE_ID), None)
    label, person = (job_names.get(fold(name or ""), name) for name in (label, person))
    others = [n for n in columns if n not in (label, person) and not (image and n == FILE_COLUMN)]
    if not (label or others) or (label and label == person):
        raise InputError(f"{extract.path} has no column to predict.", "Name one with --label.")
    guessed, label = not label, label or others.pop()
    cells = (fold(cell) for name in [label, *others] for cell in columns[name].texts)
    markers = sorted(set(map(fold, _MARKERS)).intersection(cells))
    missing = Vocabulary([["", *markers]])

    lines = [f"# {sentence}." for sentence in WARNING.removesuffix(".").split(". ")] + ["data:"]
    if person:
        lines.append(f"  person: {_scalar(person)}")
    else:
        lines.append("  # person: COLUMN  # Without it, each row counts as a person of its own.")
    if markers:
        lines.append(f"  missing: {_list(m for m in _MARKERS if fold(m) in markers)}")
    lines += ["  label:", f"    column: {_scalar(label)}" + "  # A guess: the last one." * guessed]
    lines.append(f"    {_label(_values(columns[label], missing), label)}")
    if image:
        lines.append(f"  image: {{shape: {list(image)}}}")
    else:
        lines += ["  features:", *(f"    {_feature(n, columns[n], missing)}" for n in others)]
    return "\n".join([*lines, *_REFRESH])


def read_all(extract: Extract, names: Sequence[str]) -> Source:
    path, site = extract
    wanted = Wanted(
        names=[site.name_of(name) for name in names] or (site.header or ())[:1],
        headerless=[site.header] if site.header else [],
        and_all_others=True,
    )
    if path.suffix.lower() == ".npz":
        with explained(path):
            return read_npz(path, wanted, None, id=None)
    return read_table(extract, wanted)


def _begins_with_data(source: Source) -> bool:
    """Return whether the supposed header looks like the rows below it, and so is data."""
    missing, alike = Vocabulary([["", *_MARKERS]]), 0
    for name, column in source.columns.items():
        values = _values(column, missing)
        if number(name) is not None or name in missing:
            alike += 1
        elif _numbers(values):
            return False  # A word above numbers.
        else:
            alike += _pattern(name) in map(_pattern, values)
    return 2 * alike >= len(source.columns) or any(number(n) is not None for n in source.columns)


def _pattern(cell: str) -> str:
    """Return a cell's shape, which is the same for `P-17` and `p-203`, or for two dates."""
    return re.sub(r"\d+", "0", fold(cell))


def image_shape(extract: Extract, source: Source) -> tuple[int, ...] | None:
    if source.pixels is not None:
        sides = source.pixels[np.zeros(1, np.intp)].shape[1:]
        channels_last = len(sides) == 3 and sides[2] < sides[0]
        return (sides[2], *sides[:2]) if channels_last else (1, 1, *sides)[-3:]
    if extract.path.name != MANIFEST or FILE_COLUMN not in source.columns:
        return None
    first = next(iter(source.columns[FILE_COLUMN].texts))
    from rescind_learning.data.sources.image_folder import open_picture

    picture = open_picture(source, extract.path.parent, first)
    return (1 if picture.mode[0] in "1LIF" else 3, picture.height, picture.width)


def _values(column: Column, missing: Vocabulary) -> dict[str, int]:
    """Count each value under its first spelling."""
    spellings: dict[object, str] = {}
    counts: dict[str, int] = {}
    for cell, count in column.counts().items():
        if cell not in missing:
            same = fold(cell) if (value := number(cell)) is None else value
            name = spellings.setdefault(same, " ".join(trim(cell).split()))
            counts[name] = counts.get(name, 0) + count
    return counts


def _label(values: dict[str, int], name: str) -> str:
    numbers = _numbers(values)
    if numbers and (len(values) > _MOST_CLASSES or not all(map(float.is_integer, numbers))):
        return f"range: {_rounded_out(numbers)}"
    if not 2 <= len(values) <= 1000:
        raise InputError(
            f"The column {name!r} has {len(values)} different values, which makes no label: "
            "that needs 2 to 1,000 classes, or numbers.",
            "Name the column to predict with --label.",
        )
    return f"classes: {_list(_ordered(values))}"


def _feature(name: str, column: Column, missing: Vocabulary) -> str:
    values, key = _values(column, missing), _scalar(name)
    numbers, rows = _numbers(values), sum(values.values())
    whole = all(map(float.is_integer, numbers))
    if len(values) < 2:
        return f"# {key}: left out, as it has fewer than two values."
    many = len(values) > _MOST_CATEGORIES or len(values) > max(_MOST_CODES, rows // 2)
    if many and whole and _LOOKS_LIKE_AN_ID.search(name):
        return f"# {key}: left out, as it looks like an id. If it is the person's, use --person."
    if numbers and not (whole and (len(values) <= _MOST_CODES or _LOOKS_LIKE_AN_ID.search(name))):
        return f"{key}: {{range: {_rounded_out(numbers)}}}"
    if many:
        return f"# {key}: left out, as its {len(values):,} different values are not all numbers."
    rare = sum(count < _RARE for count in values.values())
    remark = f"  # {rare} of these stand in fewer than {_RARE} rows." if rare else ""
    return f"{key}: {{categories: {_list(_ordered(values))}}}{remark}"


def _numbers(values: Iterable[str]) -> list[float]:
    """Return the values as numbers, or an empty list if any is not a number."""
    read = [number(value) for value in values]
    return [] if None in read else [float(value) for value in read if value is not None]


def _ordered(values: dict[str, int]) -> list[str]:
    return sorted(values, key=lambda value: (number(value) or 0, fold(value)))


def _rounded_out(numbers: Sequence[float]) -> str:
    """Return the range, rounded outwards. Its exact ends would each be one person's value."""
    low, high = min(numbers), max(numbers)
    step = 10.0 ** math.floor(math.log10((high - low) / 2 or 1))
    return f"[{math.floor(low / step) * step:.12g}, {math.ceil(high / step) * step:.12g}]"


def _list(values: Iterator[str] | list[str]) -> str:
    return f"[{', '.join(map(_scalar, values))}]"


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"-?\w([\w. -]*\w)?", text)
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())
