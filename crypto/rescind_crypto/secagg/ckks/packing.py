"""Packing 32-bit integers ("words") into CKKS slots, so that their sum decrypts exactly.

A CKKS number has room for about a dozen bits more than a word. So each carries one word in its low
32 bits, and above them one digit of an extra word that is spread over several numbers. There is
room for the digits, and for the words, of all silos to add up without a carry.
"""

import itertools
import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rescind_crypto.fixed_point import EncodedVector, largest_value
from rescind_crypto.randomness import SecureRandom

MODULUS_BITS = 60

_NOISE_VARIANCE = 10.5  # Of one coefficient's encryption noise: SEAL's centred binomial.
# Encoding rounds each coefficient. For a sparse vector those errors would pile up in one slot.
# Random dither with this standard deviation makes them independent, with a variance of 1/12.
_DITHER = 0.7
# The rounding boundary is this many standard deviations of the noise away. A number is then
# rounded wrongly about once in 10²³, and the MAC catches it.
_DEVIATIONS = 10
_LOW = 2**32


class Packing:
    def __init__(self, *, parties: int, length: int) -> None:
        # A larger ring takes fewer calls, and a smaller one wastes less on a short vector.
        self.ring = 16_384 if length >= 2**19 else 4096
        """The ring dimension. A ciphertext holds this many real numbers, two to a complex slot."""
        self._largest = largest_value(parties)
        variance = parties * (_NOISE_VARIANCE + _DITHER**2 + 1 / 12)
        self.scale = 2 * _DEVIATIONS * math.sqrt(variance * self.ring / 2)
        # No coefficient exceeds the scale times the largest slot, and none may wrap.
        room = 2 ** (MODULUS_BITS - 1) / (math.sqrt(2) * self.scale)
        for digits in itertools.count(1):
            self._base = math.ceil((2 * self._largest + 1) ** (1 / digits)) | 1
            if (parties * (self._base // 2) + 1) * _LOW < room:
                break
        extra = self.ring // digits
        self._carriers = [slice(place * extra, (place + 1) * extra) for place in range(digits)]
        self.words = self.ring + extra
        """How many 32-bit values one ciphertext holds."""
        self.ciphertexts = math.ceil(length / self.words)

    def pack(self, words: EncodedVector) -> NDArray[np.float64]:
        """Return the real numbers that carry one ciphertext's part of the vector."""
        signed, values = words.view(np.int32), np.zeros(self.words)
        if not -self._largest <= signed.min() <= signed.max() <= self._largest:
            raise ValueError("a value leaves no room for the other silos' values")
        values[: len(signed)] = signed
        numbers, rest = values[: self.ring], values[self.ring :]
        for span in self._carriers:
            higher = np.rint(rest / self._base)
            numbers[span] += (rest - higher * self._base) * _LOW
            rest = higher
        numbers += self._dither
        return numbers

    def unpack(self, noisy: NDArray[np.float64]) -> EncodedVector:
        numbers = np.rint(noisy).astype(np.int64)
        low = numbers.astype(np.int32)
        digits = (numbers - low) // _LOW
        extra = sum(digits[span] * self._base**place for place, span in enumerate(self._carriers))
        return np.concatenate([low, np.asarray(extra).astype(np.int32)]).view(np.uint32)

    @cached_property
    def _dither(self) -> NDArray[np.float64]:
        return SecureRandom().normal(self.ring) * (_DITHER * math.sqrt(self.ring / 2) / self.scale)
