"""Deriving masks from secrets and the transcript, and applying them to a vector."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from rescind_crypto.fixed_point import PIECE, EncodedVector, pieces_of
from rescind_crypto.secagg.attempt.boxes import derive

_ZEROS = memoryview(bytes(4 * PIECE))
# Each key makes one stream, so a fixed nonce is safe. Encrypting zeros gives the same stream in
# both modes. OpenSSL's GCM is faster with AVX-512, and takes twice as long as CTR without it.
_GCM, _CTR = modes.GCM(bytes(12)), modes.CTR((2).to_bytes(16, "big"))
_EXTENSIONS = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", ()))
_MODE = _GCM if "AVX512" in _EXTENSIONS else _CTR


@dataclass(frozen=True)
class Mask:
    """The key that a mask expands from, and whether the mask is added or subtracted."""

    key: bytes = field(repr=False)
    added: bool

    def __neg__(self) -> "Mask":
        return Mask(self.key, not self.added)


def self_mask(seed: bytes, transcript: bytes, silo: str) -> Mask:
    return Mask(derive(seed, "self mask", transcript, silo), added=True)


def pair_mask(shared: bytes, transcript: bytes, silo: str, peer: str) -> Mask:
    """Return `silo`'s side of a pairwise mask. One side adds it and the other subtracts it."""
    return Mask(derive(shared, "pair mask", transcript, *sorted((silo, peer))), added=silo < peer)


class Masker:
    """Applies masks to a vector's pieces in order. A piece gets all while it is in the cache."""

    def __init__(self, masks: Iterable[Mask]) -> None:
        self._streams = [
            (
                Cipher(algorithms.AES256(mask.key), _MODE).encryptor(),
                np.add if mask.added else np.subtract,
            )
            for mask in masks
        ]
        self._buffer = np.empty(PIECE + 4, "<u4")  # The cipher asks for one block to spare.

    def apply(self, piece: EncodedVector) -> None:
        zeros, mask = _ZEROS[: piece.nbytes], self._buffer[: len(piece)]
        target = self._buffer.data.cast("B")
        for stream, operation in self._streams:
            stream.update_into(zeros, target)
            operation(piece, mask, out=piece)

    def masked_pieces(self, vector: EncodedVector) -> Iterator[bytes]:
        scratch = np.empty(PIECE, "<u4")
        for piece in pieces_of(vector):
            masked = scratch[: len(piece)]
            masked[:] = piece
            self.apply(masked)
            yield masked.tobytes()
