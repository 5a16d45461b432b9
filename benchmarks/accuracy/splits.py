"""Split each dataset among silos of uneven sizes, and set aside rows for testing."""

import csv
import gzip
import io
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks import heart as flamby
from benchmarks.erasure import fashion as fashion_mnist

FOUR, FIVE = (0.4, 0.3, 0.2, 0.1), (0.35, 0.25, 0.2, 0.12, 0.08)


@dataclass(frozen=True, kw_only=True)
class Split:
    training: dict[str, Path]
    test: Path


def public_data() -> Path:
    if "RESCIND_DATA" not in os.environ:
        raise SystemExit(
            "Set RESCIND_DATA to the folder that docs/reference/benchmarks.md describes."
        )
    return Path(os.environ["RESCIND_DATA"])


def heart(folder: Path, seed: int = 0) -> Split:
    files, test = flamby.write_split(public_data() / "heart_disease", folder)
    return Split(training=files, test=test)


def diabetes(folder: Path, seed: int = 0) -> Split:
    header, lines = diabetes_lines()
    return _split(
        _text_writer(folder, header, lines), deal(diabetes_patients(lines)[1], FIVE, seed)
    )


def diabetes_lines() -> tuple[str, list[str]]:
    with gzip.open(public_data() / "diabetes130" / "diabetic_data.csv.gz", "rt") as file:
        return next(file), list(file)


def diabetes_patients(lines: Sequence[str]) -> tuple[NDArray[np.str_], NDArray[np.intp]]:
    """Return the patients' ids, and for each row the index of its patient."""
    return np.unique([row[1] for row in csv.reader(lines)], return_inverse=True)


def bank(folder: Path, seed: int = 0) -> Split:
    return _by_row(public_data() / "bank_marketing" / "bank-full.csv", folder, seed)


def flchain(folder: Path, seed: int = 0) -> Split:
    return _by_row(public_data() / "flchain" / "flchain.csv", folder, seed)


def banking77(folder: Path, seed: int = 0) -> Split:
    with (public_data() / "banking77" / "train.csv").open(newline="", encoding="utf-8") as file:
        header, *lines = map(_line, csv.reader(file))
    silos = np.random.default_rng(seed).choice(len(FOUR), len(lines), p=FOUR)
    training = _split(_text_writer(folder, header, lines), silos).training
    return Split(training=training, test=public_data() / "banking77" / "test.csv")


def fashion(folder: Path, seed: int = 0) -> Split:
    train, test = fashion_mnist.load("train"), fashion_mnist.load("t10k")
    silos = np.random.default_rng(seed).choice(len(FIVE), len(train.y), p=FIVE)
    images, silos = train + test, np.append(silos, np.full(len(test.y), -1))
    return _split(lambda name, rows: images[rows].save(folder / f"{name}.npz"), silos)


def deal(persons: NDArray[np.intp], shares: Sequence[float], seed: int = 0) -> NDArray[np.intp]:
    """Return the number of each row's silo, or −1 for the fifth of persons in the test set."""
    random, count = np.random.default_rng(seed), persons.max() + 1
    is_test = random.random(count) < 0.2
    return np.where(is_test, -1, random.choice(len(shares), count, p=shares))[persons]


def _by_row(file: Path, folder: Path, seed: int) -> Split:
    header, *lines = file.read_text().splitlines(keepends=True)
    return _split(_text_writer(folder, header, lines), deal(np.arange(len(lines)), FOUR, seed))


def _split(write: Callable[[str, NDArray[np.bool_]], Path], silos: NDArray[np.intp]) -> Split:
    training = {f"silo{n}": write(f"silo{n}", silos == n) for n in range(silos.max() + 1)}
    return Split(training=training, test=write("test", silos < 0))


def _text_writer(
    folder: Path, header: str, lines: Sequence[str]
) -> Callable[[str, NDArray[np.bool_]], Path]:
    def write(name: str, rows: NDArray[np.bool_]) -> Path:
        path = folder / f"{name}.csv"
        path.write_text(header + "".join(lines[row] for row in np.flatnonzero(rows)), "utf-8")
        return path

    return write


def _line(cells: Sequence[str]) -> str:
    csv.writer(text := io.StringIO()).writerow(cells)
    return text.getvalue()
