"""Encrypting, adding and decrypting encoded vectors. Only this module calls SEAL (via TenSEAL)."""

import functools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from tenseal import sealapi

from rescind_core.errors import ProtocolError
from rescind_crypto.fixed_point import EncodedVector, pieces_of
from rescind_crypto.secagg.ckks.packing import MODULUS_BITS, Packing


@functools.cache
def context(ring: int) -> Any:
    parameters = sealapi.EncryptionParameters(sealapi.SCHEME_TYPE.CKKS)
    parameters.set_poly_modulus_degree(ring)
    # Sums need no rescaling, so one prime does. 128-bit security allows 109 bits at a ring of 4096.
    parameters.set_coeff_modulus(sealapi.CoeffModulus.Create(ring, [MODULUS_BITS]))
    made = sealapi.SEALContext(parameters, False, sealapi.SEC_LEVEL_TYPE.TC128)
    if not made.parameters_set():
        raise RuntimeError(f"SEAL refuses the parameters: {made.parameters_error_message()}")
    return made


def polynomial_bytes(packing: Packing) -> int:
    """Return the most bytes that one serialised polynomial takes.

    A key is one polynomial, and so is a fresh ciphertext. A sum of ciphertexts is two.
    """
    return 8 * packing.ring + 1024


def new_key(packing: Packing) -> bytes:
    return _save(sealapi.KeyGenerator(context(packing.ring)).secret_key())


class Cipher:
    def __init__(self, key: bytes, packing: Packing) -> None:
        self._packing, seal = packing, context(packing.ring)
        secret = _load(sealapi.SecretKey(), key, packing)
        self._encoder = sealapi.CKKSEncoder(seal)
        self._encryptor = sealapi.Encryptor(seal, secret)
        self._decryptor = sealapi.Decryptor(seal, secret)

    def encrypt(self, vector: EncodedVector) -> Iterator[bytes]:
        """Yield the vector's ciphertexts.

        Encryption is symmetric, so the random half of each ciphertext is sent as a short seed.
        """
        packing, plain = self._packing, sealapi.Plaintext()
        for piece in pieces_of(vector, packing.words):
            slots = packing.pack(piece).view(np.complex128)
            self._encoder.encode(slots.tolist(), packing.scale, plain)
            yield _save(self._encryptor.encrypt_symmetric(plain))

    def decrypt(self, ciphertexts: Iterable[bytes]) -> EncodedVector:
        """Decrypt, and round to integers.

        The unrounded result would reveal the key through its noise (Li and Micciancio, 2021).
        """
        packing, plain, pieces = self._packing, sealapi.Plaintext(), []
        for ciphertext in ciphertexts:
            self._decryptor.decrypt(_load_ciphertext(ciphertext, packing), plain)
            slots = np.array(self._encoder.decode_complex(plain))
            pieces.append(packing.unpack(slots.view(np.float64)))
        return np.concatenate(pieces)


class EncryptedTotal:
    """A sum of ciphertexts, made without any key."""

    def __init__(self, packing: Packing) -> None:
        self.pieces = packing.ciphertexts
        self._packing = packing
        self._sums: list[Any] = []
        self._evaluator = sealapi.Evaluator(context(packing.ring))

    def add(self, index: int, piece: bytes) -> None:
        if len(piece) > polynomial_bytes(self._packing):
            raise ProtocolError("a ciphertext is larger than agreed")
        ciphertext = _load_ciphertext(piece, self._packing)
        if index == len(self._sums):
            self._sums.append(ciphertext)
            return
        try:
            self._evaluator.add_inplace(self._sums[index], ciphertext)
        except RuntimeError:
            raise ProtocolError("a ciphertext cancels the sum so far") from None

    def clear(self) -> None:
        self._sums.clear()

    def serialise(self) -> Iterator[bytes]:
        return map(_save, self._sums)


def _load_ciphertext(data: bytes, packing: Packing) -> Any:
    loaded = _load(sealapi.Ciphertext(), data, packing)
    if (loaded.size(), loaded.is_ntt_form(), loaded.scale) != (2, True, packing.scale):
        raise ProtocolError("a ciphertext is not of the agreed form")
    return loaded


def _load(target: Any, data: bytes, packing: Packing) -> Any:
    with _memory_file() as (descriptor, path):
        os.write(descriptor, data)
        try:
            target.load(context(packing.ring), path)
        except Exception:  # The bindings raise a different class for each kind of C++ exception.
            raise ProtocolError("SEAL rejects a ciphertext or a key") from None
    return target


def _save(source: Any) -> bytes:
    with _memory_file() as (descriptor, path):
        source.save(path)
        return os.read(descriptor, os.fstat(descriptor).st_size)


@contextmanager
def _memory_file() -> Iterator[tuple[int, str]]:
    """Yield a file in memory. The bindings only take paths, and a key must not touch a disk."""
    descriptor = os.memfd_create("seal")
    try:
        yield descriptor, f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)
