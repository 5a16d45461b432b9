"""SISA's shards and slices (Bourtoule et al., S&P 2021), as intervals of persons' positions.

Each shard trains a model of its own. It starts on its first slice, and adds one more at a time. A
job without shards has one shard of one slice.
"""

from dataclasses import dataclass

import numpy as np

Place = tuple[int, int]
"""A shard, and a slice in it."""


@dataclass(frozen=True, kw_only=True)
class Sharding:
    shards: int
    slices: int
    rounds: int
    start: float
    """Where the training cohort starts, after the holdout."""

    def place(self, position: float) -> Place | None:
        """Return the shard and slice of a person's position, or None if it is in the holdout."""
        cell = int(np.searchsorted(self._edges, position, side="right")) - 1
        return divmod(cell, self.slices) if cell >= 0 else None

    def slice_at(self, round: int) -> int:
        return round * self.slices // self.rounds

    def first_round(self, slice: int) -> int:
        return -(-slice * self.rounds // self.slices)

    def opens_a_slice(self, round: int) -> bool:
        return round < self.rounds and round == self.first_round(self.slice_at(round))

    def cohort(self, shard: int, round: int) -> tuple[float, float]:
        first = shard * self.slices
        return self._edges[first], self._edges[first + self.slice_at(round) + 1]

    @property
    def _edges(self) -> list[float]:
        edges: list[float] = np.linspace(self.start, 1, self.shards * self.slices + 1).tolist()
        return edges
