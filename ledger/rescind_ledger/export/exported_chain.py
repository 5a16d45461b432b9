"""One chain of an export, as the verifier reads it. Each failure names its file and line."""

import copy
import itertools
from collections.abc import Iterator, Mapping
from datetime import date
from typing import Self, TypeVar

from rescind_core.errors import ProtocolError, RescindError
from rescind_crypto.identity import PublicIdentity
from rescind_ledger.entries.chain import read_chain
from rescind_ledger.entries.head import Head
from rescind_ledger.entries.opening import Opened

E = TypeVar("E")


class VerificationError(RescindError):
    def __init__(self, file: str, problem: str) -> None:
        super().__init__(
            f"Verification failed at {file}: {problem}.",
            "Do not rely on this export. Ask the operator for a fresh one, and for the cause.",
        )


class ExportedChain:
    def __init__(self, files: Mapping[str, bytes], file: str) -> None:
        self.file = file
        try:
            self.records = list(read_chain(files.get(file, b"")))
        except ProtocolError as error:
            raise VerificationError(file, str(error)) from None
        if not self.records or not isinstance(opening := self.records[0].entry, Opened):
            raise VerificationError(file, "the file is missing or empty")
        self.name = opening.name
        self.signer = PublicIdentity(opening.key)

    def entries(self, kind: type[E]) -> Iterator[tuple[Head, E]]:
        return ((r.head, r.entry) for r in self.records if isinstance(r.entry, kind))

    def until(self, day: date) -> Self:
        """Return the chain as it was at the end of a day.

        A clock can be wrong for a while, so it is cut where the fewest entries' dates disagree.
        """
        steps = (1 if record.time.date() <= day else -1 for record in self.records)
        agreeing = list(itertools.accumulate(steps, initial=0))
        earlier = copy.copy(self)
        earlier.records = self.records[: len(self.records) - agreeing[::-1].index(max(agreeing))]
        return earlier

    def holds(self, head: Head) -> bool:
        return head.seq <= len(self.records) and self.records[head.seq - 1].head == head

    def witnessed(self, head: Head, kind: type[E]) -> E:
        """Return the entry at a head that another party has cited. Fail if it is not there."""
        self.require(head.seq <= len(self.records), head, "it is missing, but another party saw it")
        record = self.records[head.seq - 1]
        self.require(record.head == head, head, "it is not the line that the other side saw")
        if not isinstance(record.entry, kind):
            raise VerificationError(self.file, f"line {head.seq}: it is cited as another kind")
        return record.entry

    def require(self, holds: object, at: Head, problem: str) -> None:
        """Raise `VerificationError` for the line `at`, unless `holds` is true."""
        if not holds:
            raise VerificationError(self.file, f"line {at.seq}: {problem}")
