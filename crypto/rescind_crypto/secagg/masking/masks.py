"""The masks that a transcript gives, and their expansion over a vector."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from rescind_crypto.fixed_point import PIECE, EncodedVector, pieces_of
from rescind_crypto.secagg.attempt.boxes import derive

_ZEROS = memoryview(bytes(4 * PIECE))
# Each key makes one stream, so a fixed nonce is safe. Over zeros, both modes give the same stream.
# OpenSSL's GCM is the faster where there is AVX-512, and takes twice as long elsewhere.
_GCM, _CTR = modes.GCM(bytes(12)), modes.CTR((2).to_bytes(16, "big"))
_EXTENSIONS = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", ()))
_MODE = _GCM if "AVX512" in _EXTENSIONS else _CTR


@dataclass(frozen=True)
class Mask:
    key: bytes = field(repr=False)
    added: bool

    def __neg__(self) -> "Mask":
        return Mask(self.key, not self.added)


def self_mask(seed: bytes, transcript: bytes, silo: str) -> Mask:
    return Mask(derive(seed, "self mask", transcript, silo), added=True)


def pair_mask(shared: bytes, transcript: bytes, silo: str, peer: str) -> Mask:
    """Return `silo`'s side of a pair's mask. The two sides cancel."""
    return Mask(derive(shared, "pair mask", transcript, *sorted((silo, peer))), added=silo < peer)


class Masker:
    """Applies masks to one piece after another, all of them while that piece is in the cache."""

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
