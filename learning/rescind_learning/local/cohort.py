"""Some of a site's persons, with their labelled rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rescind_crypto.fixed_point import pieces_of
from rescind_learning.data.persons import Inputs, rows_at_once
from rescind_learning.labels.base import Labels

Matrix = NDArray[Any]


@dataclass(frozen=True, kw_only=True)
class Cohort:
    """Its rows are in the order of their persons' positions, which is random and repeatable."""

    inputs: Inputs
    rows: NDArray[np.intp]
    """The places of its rows in `inputs`."""
    labels: Labels
    positions: NDArray[np.float64]
    """For each row, the number in [0, 1) that its person is hashed to."""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def owners(self) -> NDArray[np.intp]:
        """For each row, the number of its person, from 0."""
        return np.unique(self.positions, return_inverse=True)[1]

    @property
    def persons(self) -> int:
        return int(self.owners.max(initial=-1)) + 1

    def only(self, kept: NDArray[np.bool_]) -> "Cohort":
        return replace(
            self, rows=self.rows[kept], labels=self.labels[kept], positions=self.positions[kept]
        )

    def between(self, start: float, end: float) -> "Cohort":
        return self.only((start <= self.positions) & (self.positions < end))

    def at_most(self, rows: int) -> "Cohort":
        """Return a random sample of whole persons, with about that many rows if it has more."""
        return self if len(self) <= rows else self.only(self.owners <= self.owners[rows - 1])

    def through(self, function: Callable[[NDArray[np.float32]], Matrix]) -> Matrix:
        """Return what a function gives for the rows' inputs, which it gets a few at a time."""
        parts = pieces_of(self.rows, rows_at_once(self.inputs.shape[1:]))
        return np.concatenate([function(self.inputs[part]) for part in parts])

    def person_means(self, values: Matrix) -> Matrix:
        return np.bincount(self.owners, values) / np.bincount(self.owners)
