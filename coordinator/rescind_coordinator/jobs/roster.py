"""Which silos are in a job at present, by their own ledgers."""

from collections.abc import Collection
from typing import Literal

from rescind_coordinator.replicas.index import Signed, Statements
from rescind_learning.job.job import Job
from rescind_ledger.entries.silo import Requested
from rescind_proto import pb


class Roster:
    def __init__(self, approved: Job, digest: str, statements: Statements) -> None:
        self._approved, self._digest, self._statements = approved, digest, statements

    def current(self, *, including: Collection[str] = ()) -> Job:
        """Return the job without the silos that have left, other than those to include."""
        return self._approved.without(self._departures().keys() - set(including))

    def departure_proofs(self, *, including: Collection[str] = ()) -> list[pb.Relayed]:
        """Return the signed requests that erased the departed silos. A silo's own is enough."""
        return [
            pb.Relayed(silo=signer, line=record.line)
            for silo, request in self._departures().items()
            for signer, record in request.signed.items()
            if silo not in including and (signer == silo or silo not in request.signed)
        ]

    @property
    def sizes(self) -> dict[str, int]:
        """Each silo's noised number of persons, once it has released that."""
        released = self._statements.sizes(self._approved.roster, self._approved.dataset)
        return {silo: charge.size for silo, charge in released.items() if charge.size}

    def approving(self) -> set[str]:
        return set(self._statements.approvals(self._approved, self._digest))

    def closed(self, reason: Literal["refused", "withdrawn", "cancelled"]) -> set[str]:
        """Return the silos that have ended their part in the job for this reason."""
        return self._statements.closed(self._approved, self._digest, reason)

    def _departures(self) -> dict[str, Signed[Requested]]:
        return self._statements.departures(self._approved, self._digest)
