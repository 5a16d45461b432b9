"""Rows grouped by person, the unit of privacy."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rescind_crypto.randomness import SecureRandom


@dataclass(frozen=True, kw_only=True)
class Examples:
    inputs: NDArray[np.float32]
    labels: NDArray[np.int64]
    forget: NDArray[np.bool_]
    """True for the rows that are being erased."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: NDArray[np.intp] | slice) -> "Examples":
        return Examples(
            inputs=self.inputs[rows], labels=self.labels[rows], forget=self.forget[rows]
        )


class Persons:
    """The only way to rows: one of a person's at a time, however many they have."""

    def __init__(
        self, examples: Examples, owners: NDArray[np.intp], readable: NDArray[np.bool_]
    ) -> None:
        rows = np.flatnonzero(readable)
        self._examples = examples
        self._rows = rows[np.argsort(owners[rows], kind="stable")]
        _, self._starts, self._counts = np.unique(
            owners[self._rows], return_index=True, return_counts=True
        )

    def __len__(self) -> int:
        return len(self._starts)

    def one_row_each(self, persons: NDArray[np.intp]) -> Examples:
        offsets = (SecureRandom().uniform(len(persons)) * self._counts[persons]).astype(np.intp)
        return self._examples[self._rows[self._starts[persons] + offsets]]
