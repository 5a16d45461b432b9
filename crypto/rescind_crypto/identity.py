"""Long-term Ed25519 identities.

Every signature covers a domain, such as "keys" or "entry", so one that was made for one purpose is
not valid for another.
"""

from dataclasses import dataclass
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from rescind_core.errors import ProtocolError
from rescind_crypto.hashing import bind, content_digest


@dataclass(frozen=True)
class PublicIdentity:
    key: str
    """The raw public key, in hexadecimal."""

    @property
    def fingerprint(self) -> str:
        return content_digest(bytes.fromhex(self.key))

    def verify(self, signature: bytes, domain: str, *parts: bytes) -> None:
        """Raise `ProtocolError` unless this identity signed these parts in this domain."""
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.key))
        try:
            key.verify(signature, bind(domain, *parts))
        except InvalidSignature:
            raise ProtocolError(f"the signature on the {domain} is wrong") from None


class Identity:
    def __init__(self, secret: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(secret)
        self.public = PublicIdentity(self._key.public_key().public_bytes_raw().hex())

    @classmethod
    def generate(cls) -> Self:
        return cls(Ed25519PrivateKey.generate().private_bytes_raw())

    def sign(self, domain: str, *parts: bytes) -> bytes:
        return self._key.sign(bind(domain, *parts))
