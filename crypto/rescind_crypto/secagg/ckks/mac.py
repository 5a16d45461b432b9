"""A linear one-time MAC: the tags of some vectors add up to the tag of their sum.

A silo checks it before it returns a decryption, so that the coordinator cannot use the silo as a
decryption oracle. A silo's tag is ⟨k, x⟩ plus a pad of its own, modulo a prime. The pads hide k,
whose entries have 64 bits, so any other vector or set of silos passes with a probability of at most
2⁻⁶⁴.
"""

from collections.abc import Iterable

import numpy as np

from rescind_crypto.fixed_point import EncodedVector, pieces_of
from rescind_crypto.randomness import Keystream
from rescind_crypto.secagg.attempt.boxes import derive

PRIME = 2**127 - 1
TAG_BYTES = 16
_LIMBS = 4  # Each entry of k is split into four limbs of 16 bits.
_AT_ONCE = 2**14  # This many products of a limb and a 32-bit value add up within 64 bits.


def tag(secret: bytes, transcript: bytes, vector: EncodedVector, silos: Iterable[str]) -> bytes:
    """Return the tag of one silo's vector, or that of the sum of several silos' vectors."""
    stream, product = Keystream(derive(secret, "mac key", transcript)), 0
    for piece in pieces_of(vector.view(np.int32), _AT_ONCE):
        limbs = stream.words(_LIMBS * len(piece) // 2).view("<u2").reshape(_LIMBS, -1)
        sums = np.einsum("lw,w->l", limbs, piece.astype(np.int64))
        product += sum(int(part) << 16 * place for place, part in enumerate(sums))
    pads = (int.from_bytes(derive(secret, "mac pad", transcript, silo)) for silo in silos)
    return ((product + sum(pads)) % PRIME).to_bytes(TAG_BYTES)


def add(tags: Iterable[bytes]) -> bytes:
    return (sum(map(int.from_bytes, tags)) % PRIME).to_bytes(TAG_BYTES)
