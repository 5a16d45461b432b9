"""Keeping the output of a model's frozen first layers, so that it is computed once for each row.

It derives from the rows, so it is never written in the clear. It stays in memory, and what does not
fit there goes to a file that only this process can decrypt.
"""

import math
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rescind_crypto.scratch_file import ScratchFile
from rescind_learning.data.persons import Inputs

MOST_IN_MEMORY = 2**30


@dataclass(frozen=True)
class Front:
    """A model's frozen first layers."""

    run: Callable[[NDArray[np.float32]], NDArray[np.float32]]
    shape: tuple[int, ...]
    """The shape of their output for one row."""


class FeatureCache:
    """Rows as they are behind a front. It keeps no network, and so no trained weights."""

    def __init__(self, inputs: Inputs, shape: tuple[int, ...], folder: Path) -> None:
        rows, row_bytes = inputs.shape[0], 4 * math.prod(shape)
        self.shape = (rows, *shape)
        self._inputs = inputs
        self._is_kept = np.zeros(rows, np.bool_)
        self._memory = np.empty((min(rows, MOST_IN_MEMORY // row_bytes), *shape), np.float32)
        rest = (rows - len(self._memory)) * row_bytes
        # The ledger needs the disk too. Without room, the remaining rows are computed each time.
        has_room = 0 < rest < shutil.disk_usage(folder).free / 2
        self._file = ScratchFile(folder, row_bytes) if has_room else None

    def read(self, rows: NDArray[np.intp], front: Front) -> NDArray[np.float32]:
        """Return these rows' features, and compute those that are asked for the first time."""
        is_kept, in_memory = self._is_kept[rows], rows < len(self._memory)
        if (is_kept & in_memory).all():
            return self._memory[rows]
        found = np.empty((len(rows), *self.shape[1:]), np.float32)
        found[is_kept & in_memory] = self._memory[rows[is_kept & in_memory]]
        if self._file:
            for place in np.flatnonzero(is_kept & ~in_memory):
                found[place].flat = np.frombuffer(
                    self._file.read(self._record(rows[place])), np.float32
                )
        if not is_kept.all():
            new, places = np.unique(rows[~is_kept], return_inverse=True)
            found[~is_kept] = self._compute(new, front)[places]
        return found

    def discard(self, rows: NDArray[np.bool_]) -> None:
        """Overwrite what is kept of these rows."""
        kept = np.flatnonzero(rows & self._is_kept)
        self._is_kept[kept], self._memory[kept[kept < len(self._memory)]] = False, 0
        if self._file:
            for row in kept[kept >= len(self._memory)]:
                self._file.write(self._record(row), bytes(4 * math.prod(self.shape[1:])))

    def _compute(self, rows: NDArray[np.intp], front: Front) -> NDArray[np.float32]:
        features, fits = front.run(self._inputs[rows]), rows < len(self._memory)
        self._memory[rows[fits]], self._is_kept[rows[fits]] = features[fits], True
        if self._file:
            with suppress(OSError):  # A disk that fills up must not show who was in the batch.
                for place in np.flatnonzero(~fits):
                    self._file.write(self._record(rows[place]), features[place].tobytes())
                    self._is_kept[rows[place]] = True
        return features

    def _record(self, row: np.intp) -> int:
        return int(row) - len(self._memory)


@dataclass(frozen=True)
class Features:
    """The inputs of the layers behind a front."""

    cache: FeatureCache
    front: Front

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cache.shape

    def __getitem__(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        return self.cache.read(rows, self.front)
