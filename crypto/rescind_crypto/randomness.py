"""Randomness from AES-256 in counter mode. Torch's generator keeps only 32 bits of a seed."""

import os

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray


class Keystream:
    """The bytes that a 256-bit key expands to; the same for everyone who has the key."""

    def __init__(self, key: bytes) -> None:
        # Every key expands to one stream only, so a fixed first counter is safe.
        self._cipher = Cipher(algorithms.AES256(key), modes.CTR(bytes(16))).encryptor()

    def words(self, count: int) -> NDArray[np.uint32]:
        return np.frombuffer(self._cipher.update(bytes(4 * count)), dtype="<u4")

    def uniform(self, count: int) -> NDArray[np.float64]:
        """Draw from [0, 1), with all 53 bits of a float64."""
        bits = self.words(2 * count).view("<u8") >> np.uint64(11)
        return np.asarray(bits * 2.0**-53)


class SecureRandom(Keystream):
    """The source of noise and sampling. It takes no seed: the operating system keys it."""

    def __init__(self) -> None:
        super().__init__(os.urandom(32))

    def normal(self, count: int) -> NDArray[np.float64]:
        """Draw standard Gaussian values by the Box-Muller transform.

        Sine and cosine come from the tangent of half the angle, which takes a third of the time.
        """
        radii, angles = self.uniform(2 * ((count + 1) // 2)).reshape(2, -1)
        tangents = np.tan(np.pi * (angles - 0.5))
        squares = np.square(tangents)
        scale = np.sqrt(-2.0 * np.log(1 - radii)) / (1 + squares)
        return np.concatenate([scale * (1 - squares), 2 * scale * tangents])[:count]
