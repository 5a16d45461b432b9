"""A temporary file of records that are encrypted under a key which dies with the process."""

import os
import tempfile
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES, _TAG_BYTES = 12, 16


class ScratchFile:
    """Numbered records of one size. The file has no name, so it goes when the process ends."""

    def __init__(self, folder: Path, record_bytes: int) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._cipher = AESGCM(AESGCM.generate_key(256))
        self._stride = _NONCE_BYTES + record_bytes + _TAG_BYTES

    def write(self, number: int, record: bytes) -> None:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + self._cipher.encrypt(nonce, record, number.to_bytes(8))
        if os.pwrite(self._file.fileno(), sealed, number * self._stride) < len(sealed):
            raise OSError("the record was not written whole")

    def read(self, number: int) -> bytes:
        sealed = os.pread(self._file.fileno(), self._stride, number * self._stride)
        return self._cipher.decrypt(
            sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], number.to_bytes(8)
        )
