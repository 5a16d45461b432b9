"""Real vectors as 32-bit words whose sum over a roster cannot wrap."""

import math
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

EncodedVector = NDArray[np.uint32]
PIECE = 1 << 16
"""So many values are worked on at a time. They stay in the cache, and no vector is copied whole."""

T = TypeVar("T", bound=np.generic)


class OutOfRangeError(ValueError):
    """A value lies outside the grid. It is refused, because saturating would bias the sum."""


def pieces_of(vector: NDArray[T], size: int = PIECE) -> list[NDArray[T]]:
    """Return views, so that a change to a piece is a change to the vector."""
    return [vector[start : start + size] for start in range(0, len(vector), size)]


def largest_word(parties: int) -> int:
    """Return the magnitude, read as a signed integer, that no party's word exceeds."""
    return (2**31 - 1) // parties


@dataclass(frozen=True, kw_only=True)
class FixedPoint:
    limit: float
    """The largest magnitude that one party may contribute."""
    parties: int

    @property
    def scale(self) -> float:
        """Grid points per unit: a power of two, so that whole counts stay exact."""
        _, exponent = math.frexp((largest_word(self.parties) - 1) / self.limit)
        return math.ldexp(1.0, exponent - 1)

    def rounding(self, length: int) -> float:
        """Return how much rounding can add to the L2 distance between two vectors."""
        return math.sqrt(length) / self.scale

    def encode(self, values: NDArray[np.float64]) -> EncodedVector:
        words, scratch, scale = np.empty(len(values), np.int32), np.empty(PIECE), self.scale
        for piece, target in zip(pieces_of(values), pieces_of(words), strict=True):
            if not -self.limit <= piece.min() <= piece.max() <= self.limit:  # NaN fails this too.
                raise OutOfRangeError
            scaled = np.multiply(piece, scale, out=scratch[: len(piece)])
            target[:] = np.rint(scaled, out=scaled)
        return words.view(np.uint32)

    def decode(self, total: EncodedVector) -> NDArray[np.float64]:
        return total.view(np.int32).astype(np.float64) / self.scale

    def add_decoded(self, total: EncodedVector, *, to: NDArray[np.float32], factor: float) -> None:
        step = np.float32(factor / self.scale)
        for piece, target in zip(pieces_of(total.view(np.int32)), pieces_of(to), strict=True):
            target += np.multiply(piece, step, dtype=np.float32)
