"""The two statements of a CKKS sum that silos sign."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Self

from rescind_core.errors import ProtocolError
from rescind_crypto.hashing import bind, bind_all
from rescind_crypto.secagg.attempt.terms import Terms, extend

SECRET_BYTES = 32


@dataclass(frozen=True, kw_only=True)
class SharedKey:
    """The public part of an attempt's key. Each silo also gets the secret, in a box of its own."""

    maker: str
    """The silo that made the key."""
    seal_key: bytes
    """The maker's public X25519 key, from which each box's key is agreed."""
    commitment: bytes
    """The commitment to the secret. The MAC's keys derive from that secret too."""
    wrapped: bytes
    """SEAL's secret key, encrypted under the secret."""
    signature: bytes = b""

    @classmethod
    def from_message(cls, message: object) -> Self:
        return cls(**{field.name: getattr(message, field.name) for field in fields(cls)})

    def transcript(self, terms: Terms) -> bytes:
        parts = (self.maker.encode(), self.seal_key, self.commitment, self.wrapped)
        return bind("shared key", terms.digest, *parts)

    def verify(self, terms: Terms) -> None:
        if self.maker not in terms.roster:
            raise ProtocolError("the key's maker is not in the roster")
        terms.roster[self.maker].verify(self.signature, "shared key", self.transcript(terms))


@dataclass(frozen=True, kw_only=True)
class Agreement:
    """The sum that the silos agree to decrypt. Nothing else may be decrypted under their key."""

    survivors: frozenset[str]
    ciphertexts: bytes
    """The digest of the encrypted sum."""
    tag: bytes

    def transcript(self, of_key: bytes) -> bytes:
        return bind("agreed sum", extend(of_key, self.survivors), self.ciphertexts, self.tag)


def digest_of(pieces: Iterable[bytes]) -> bytes:
    return bind_all("pieces", pieces)
