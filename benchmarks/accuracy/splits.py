"""Split each dataset among its silos, and set aside rows for validation and for testing."""

import csv
import gzip
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks import heart as flamby
from benchmarks.erasure import fashion as fashion_mnist

_VALIDATION = 0.2  # Of the persons outside the test set.


@dataclass(frozen=True, kw_only=True)
class Split:
    tuning: dict[str, Path]
    validation: Path
    training: dict[str, Path]
    """The tuning and the validation rows together."""
    test: Path


def public_data() -> Path:
    if "RESCIND_DATA" not in os.environ:
        raise SystemExit(
            "Set RESCIND_DATA to the folder that docs/reference/benchmarks.md describes."
        )
    return Path(os.environ["RESCIND_DATA"])


def heart(folder: Path) -> Split:
    files, test = flamby.write_split(public_data() / "heart_disease", folder)
    parts = [path.read_text().splitlines(keepends=True) for path in (test, *files.values())]
    silos = np.repeat(np.arange(len(parts)) - 1, [len(part) for part in parts])
    lines = [line for part in parts for line in part]
    return _split(_text_writer(folder, [], lines), silos, np.arange(len(lines)))


def diabetes(folder: Path) -> Split:
    header, lines = diabetes_lines()
    _, patients = diabetes_patients(lines)
    return _split(_text_writer(folder, [header], lines), deal(patients, 5), patients)


def diabetes_lines() -> tuple[str, list[str]]:
    with gzip.open(public_data() / "diabetes130" / "diabetic_data.csv.gz", "rt") as file:
        return next(file), list(file)


def diabetes_patients(lines: Sequence[str]) -> tuple[NDArray[np.str_], NDArray[np.intp]]:
    """Return the patients' ids, and for each row the index of its patient."""
    return np.unique([row[1] for row in csv.reader(lines)], return_inverse=True)


def bank(folder: Path) -> Split:
    with (public_data() / "bank_marketing" / "bank-full.csv").open() as file:
        header, lines = next(file), list(file)
    customers = np.arange(len(lines))
    return _split(_text_writer(folder, [header], lines), deal(customers, 4), customers)


def fashion(folder: Path) -> Split:
    train, test = fashion_mnist.load("train"), fashion_mnist.load("t10k")
    images, persons = train + test, np.arange(len(train.y) + len(test.y))
    silos = np.where(persons < len(train.y), persons % 5, -1)
    return _split(lambda name, rows: images[rows].save(folder / f"{name}.npz"), silos, persons)


def deal(persons: NDArray[np.intp], silos: int) -> NDArray[np.intp]:
    """Return the number of each row's silo, or −1 for the fifth of persons in the test set."""
    random, count = np.random.default_rng(0), persons.max() + 1
    return np.where(random.random(count) < 0.2, -1, random.integers(silos, size=count))[persons]


def _split(
    write: Callable[[str, NDArray[np.bool_]], Path],
    silos: NDArray[np.intp],
    persons: NDArray[np.intp],
) -> Split:
    aside = (np.random.default_rng(1).random(persons.max() + 1) < _VALIDATION)[persons]
    names = {f"silo{silo}": silos == silo for silo in range(silos.max() + 1)}
    return Split(
        tuning={name: write(f"{name}-tuning", rows & ~aside) for name, rows in names.items()},
        validation=write("validation", (silos >= 0) & aside),
        training={name: write(name, rows) for name, rows in names.items()},
        test=write("test", silos < 0),
    )


def _text_writer(
    folder: Path, header: list[str], lines: Sequence[str]
) -> Callable[[str, NDArray[np.bool_]], Path]:
    def write(name: str, rows: NDArray[np.bool_]) -> Path:
        path = folder / f"{name}.csv"
        path.write_text("".join(header + [lines[row] for row in np.flatnonzero(rows)]))
        return path

    return write
