"""Secure randomness, from AES-256 in counter mode.

Torch's generator is not used, because it keeps only 32 bits of a seed.
"""

import math
import os
from types import ModuleType

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

LEAST_DELTA = 1e-12
"""The smallest δ for a dataset's budget. It is about `least_delta` of the smallest jobs."""
_TAIL = 2.0**-16


def least_delta(draws: int) -> float:
    """Return the smallest δ that can be promised when this many Gaussian values are drawn.

    Each pair comes from uniform numbers of 53 bits, which cannot resolve an event rarer than 2⁻⁵³.
    """
    return draws / 2 * 2.0**-53


class Keystream:
    """The deterministic stream that a 256-bit key expands to, the same for all who have it."""

    def __init__(self, key: bytes) -> None:
        # Every key expands to one stream only, so a fixed first counter is safe.
        self._cipher = Cipher(algorithms.AES256(key), modes.CTR(bytes(16))).encryptor()

    def words(self, count: int) -> NDArray[np.uint32]:
        """Draw uniform 32-bit integers."""
        return np.frombuffer(self._cipher.update(bytes(4 * count)), dtype="<u4")

    def uniform(self, count: int) -> NDArray[np.float64]:
        """Draw from [0, 1), with all 53 bits of a float64."""
        bits = self.words(2 * count).view("<u8") >> np.uint64(11)
        # Signed integers convert much faster.
        values: NDArray[np.float64] = bits.view(np.int64).astype(np.float64)
        values *= 2.0**-53
        return values


class SecureRandom(Keystream):
    """The source of noise and sampling. It takes no seed: the operating system keys it."""

    def __init__(self) -> None:
        super().__init__(os.urandom(32))

    def normal(self, count: int, maths: ModuleType = np) -> NDArray[np.float64]:
        """Draw standard Gaussian values by the Box-Muller transform.

        `maths` may be torch, whose float64 functions are vectorised on more processors.
        """
        uniform = self.uniform(2 * ((count + 1) // 2)).reshape(2, -1)
        radii = maths.asarray(self._logarithms(1 - uniform[0], maths))
        angles = maths.asarray(2 * np.pi * uniform[1])
        radii *= -2
        maths.sqrt(radii, out=radii)
        values = np.empty_like(uniform)
        maths.cos(angles, out=maths.asarray(values[0]))
        maths.sin(angles, out=maths.asarray(values[1]))
        values *= np.asarray(radii)
        return values.reshape(-1)[:count]

    def _logarithms(self, uniform: NDArray[np.float64], maths: ModuleType) -> NDArray[np.float64]:
        """Replace uniform draws from (0, 1] by their logarithms, with no lower limit on the result.

        With 53 bits alone, the noise could never exceed 8.57 standard deviations, and an output
        beyond that would prove that a person was present. So a draw below `_TAIL` is replaced by
        `_TAIL` times a fresh draw, which has the same distribution and finer resolution.
        """
        tail = np.flatnonzero(uniform <= _TAIL)
        maths.log(maths.asarray(uniform), out=maths.asarray(uniform))
        if len(tail):
            uniform[tail] = math.log(_TAIL) + self._logarithms(1 - self.uniform(len(tail)), np)
        return uniform
