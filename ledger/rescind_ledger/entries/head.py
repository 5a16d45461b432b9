"""A chain's signed head. Whoever keeps one can later tell if the chain was cut or rewritten."""

from datetime import datetime
from typing import Self

from pydantic import Field, ValidationError

from rescind_core.errors import ProtocolError
from rescind_core.schema import Document, Hex32
from rescind_crypto.identity import Identity, PublicIdentity

CLOCK_TOLERANCE_S = 300
"""Two parties' clocks count as agreeing if they are at most this many seconds apart."""


class Head(Document):
    """An entry's number and digest, signed. The digest commits to all earlier entries too."""

    seq: int = Field(ge=1)
    digest: Hex32
    signature: str = Field(pattern=r"^[0-9a-f]{128}$")

    @classmethod
    def signed(cls, seq: int, digest: str, identity: Identity) -> Self:
        signature = identity.sign("entry", str(seq).encode(), digest.encode())
        return cls(seq=seq, digest=digest, signature=signature.hex())

    @classmethod
    def from_message(cls, message: object, signer: PublicIdentity) -> Self:
        """Return the head in a protobuf message, after checking its signature."""
        try:
            head = cls.model_validate(message, from_attributes=True)
        except ValidationError:
            raise ProtocolError("the head is malformed") from None
        head.verify(signer)
        return head

    def verify(self, signer: PublicIdentity) -> None:
        signature = bytes.fromhex(self.signature)
        signer.verify(signature, "entry", str(self.seq).encode(), self.digest.encode())


class LedgerEnd(Document):
    """A silo's signed statement that its ledger had no later entry at this time.

    A head alone does not show that, because every earlier line has a signed head too.
    """

    time: int = Field(ge=0, lt=2**37)
    """In seconds since 1970, by the silo's clock."""
    signature: str = Field(pattern=r"^[0-9a-f]{128}$")

    @classmethod
    def signed(cls, head: Head, time: int, identity: Identity) -> Self:
        return cls(time=time, signature=identity.sign("ledger end", *_ending(head, time)).hex())

    def verify(self, head: Head, signer: PublicIdentity) -> None:
        signer.verify(bytes.fromhex(self.signature), "ledger end", *_ending(head, self.time))

    def is_recent(self, now: datetime) -> bool:
        return abs(now.timestamp() - self.time) <= CLOCK_TOLERANCE_S


def _ending(head: Head, time: int) -> list[bytes]:
    return [str(part).encode() for part in (head.seq, head.digest, time)]
