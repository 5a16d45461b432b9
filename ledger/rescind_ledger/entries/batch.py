"""The set of requests that one run serves, and the digest by which its charges name it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from rescind_core.errors import ProtocolError
from rescind_crypto.hashing import bind
from rescind_ledger.entries.silo import Request, Requested

REQUEST_ID_BYTES = 16


@dataclass(frozen=True, kw_only=True)
class RequestBatch:
    """The ids of a run's requests, with those for persons apart from those for classes and silos.

    Nobody knows the id of a person's request until their silo has filed it, so the id alone shows
    that the request exists. The other ids can be computed in advance, so a silo counts one only if
    it has seen the signed request.
    """

    persons: frozenset[str]
    others: frozenset[str]

    @classmethod
    def of(cls, signed: Sequence[Request], packed_persons: bytes) -> Self:
        """Build it from a task's signed requests, and its concatenated ids of persons' requests."""
        if len(packed_persons) % REQUEST_ID_BYTES:
            raise ProtocolError("the list of requests is malformed")
        persons = packed_persons.hex(" ", REQUEST_ID_BYTES).split()
        persons += (request.request for request in signed if request.scope == "person")
        others = (request.erasure for request in signed if request.scope != "person")
        return cls(persons=frozenset(persons), others=frozenset(others))

    @property
    def digest(self) -> str:
        parts = (" ".join(sorted(ids)).encode() for ids in (self.persons, self.others))
        return bind("batch", *parts).hex()

    def has(self, request: Requested) -> bool:
        return request.request in (self.persons if request.scope == "person" else self.others)
