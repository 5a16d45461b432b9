"""The quantiser: real vectors as 32-bit integers, scaled so that the silos' sum cannot overflow."""

import math
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

EncodedVector = NDArray[np.uint32]
"""A quantised vector: signed values in two's complement, which are added modulo 2³²."""
PIECE = 1 << 16
"""How many values are processed at a time. A piece fits the cache, and saves copying a vector."""

T = TypeVar("T", bound=np.generic)


class OutOfRangeError(ValueError):
    """A value lies outside the quantiser's range. Saturating it instead would bias the sum."""


def pieces_of(vector: NDArray[T], size: int = PIECE) -> list[NDArray[T]]:
    """Split a vector into views of `size` values. A change to a piece changes the vector."""
    return [vector[start : start + size] for start in range(0, len(vector), size)]


def largest_value(parties: int) -> int:
    """Return the largest magnitude that each party may contribute for the sum to fit an int32."""
    return (2**31 - 1) // parties


@dataclass(frozen=True, kw_only=True)
class FixedPoint:
    """A fixed-point quantiser for one sum, with room for the values of all its parties."""

    limit: float
    """The largest magnitude that one party may contribute."""
    parties: int

    @property
    def scale(self) -> float:
        """The integer that stands for 1.0: a power of two, so that whole counts stay exact."""
        _, exponent = math.frexp((largest_value(self.parties) - 1) / self.limit)
        return math.ldexp(1.0, exponent - 1)

    def rounding(self, length: int) -> float:
        """Return how much rounding can add to the L2 distance between two vectors."""
        return math.sqrt(length) / self.scale

    def encode(self, values: NDArray[np.float64]) -> EncodedVector:
        encoded, scratch, scale = np.empty(len(values), np.int32), np.empty(PIECE), self.scale
        for piece, target in zip(pieces_of(values), pieces_of(encoded), strict=True):
            if not -self.limit <= piece.min() <= piece.max() <= self.limit:  # NaN fails this too.
                raise OutOfRangeError
            scaled = np.multiply(piece, scale, out=scratch[: len(piece)])
            target[:] = np.rint(scaled, out=scaled)
        return encoded.view(np.uint32)

    def decode(self, total: EncodedVector) -> NDArray[np.float64]:
        return total.view(np.int32).astype(np.float64) / self.scale

    def add_decoded(self, total: EncodedVector, *, to: NDArray[np.float32], factor: float) -> None:
        """Decode a sum, multiply it by `factor`, and add it to `to` in place."""
        step = np.float32(factor / self.scale)
        for piece, target in zip(pieces_of(total.view(np.int32)), pieces_of(to), strict=True):
            target += np.multiply(piece, step, dtype=np.float32)
