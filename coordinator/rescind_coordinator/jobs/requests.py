"""The erasures and restrictions that apply to a job, and which of them it still owes."""

from collections.abc import Container

from rescind_coordinator.jobs.control import Control
from rescind_coordinator.jobs.roster import Roster
from rescind_coordinator.replicas.index import Signed, Statements
from rescind_coordinator.storage.runs import ErasureRun
from rescind_coordinator.storage.store import Store
from rescind_learning.job.job import Job
from rescind_ledger.entries.silo import Requested, Restriction


class JobRequests:
    def __init__(
        self,
        approved: Job,
        digest: str,
        store: Store,
        statements: Statements,
        roster: Roster,
        control: Control,
    ) -> None:
        self._approved, self._digest = approved, digest
        self._store, self._statements = store, statements
        self._roster, self._control = roster, control

    def erasures(self) -> dict[str, Signed[Requested]]:
        """Return, by id, the erasure requests that have all their signatures."""
        return self._statements.requests(self._approved, self._digest)

    def owed(self) -> list[str]:
        """Return the ids of the erasure requests that have no certificate yet."""
        if self._control.cancelled or not self.erasures():
            return []
        done = {id for run in self.erasure_runs() if run.stage == "sealed" for id in run.requests}
        return [request for request in self.erasures() if request not in done]

    def restrictions_ever_filed(self) -> dict[str, Signed[Restriction]]:
        return self._statements.restrictions(self._approved, self._digest)

    def restrictions(self) -> dict[str, Signed[Restriction]]:
        """Return the restrictions in force: fully signed, not lifted, and not made an erasure."""
        erased, roster = self.erasures(), self._roster.current().roster
        return {
            id: request
            for id, request in self.restrictions_ever_filed().items()
            if request.entry.erasure not in erased
            and (request.entry.scope == "person" or roster.keys() <= request.signed.keys())
            and not self.is_lifted(request, roster)
        }

    def is_lifted(self, restriction: Signed[Restriction], remaining: Container[str]) -> bool:
        """Return whether every remaining silo that signed it has lifted it."""
        signers = (silo for silo in restriction.signed if silo in remaining)
        return all(self._statements.has_lifted(s, restriction.entry.request) for s in signers)

    def erasure_runs(self) -> list[ErasureRun]:
        return self._store.runs(job=self._digest, restricts=False)

    def restriction_runs(self) -> list[ErasureRun]:
        runs = self._store.runs(job=self._digest, restricts=True)
        return [run for run in runs if run.stage != "dissolved"]
