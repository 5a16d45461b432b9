"""The erasures and restrictions that apply to a job, and which of them it still owes."""

from collections.abc import Container

from rescind_coordinator.jobs.control import Control
from rescind_coordinator.jobs.job_log import JobLog
from rescind_coordinator.jobs.roster import Roster
from rescind_coordinator.replicas.index import Signed, Statements
from rescind_coordinator.storage.runs import ErasureRun
from rescind_coordinator.storage.store import Store
from rescind_ledger.entries.silo import Requested, Restriction


class JobRequests:
    def __init__(
        self,
        digest: str,
        store: Store,
        statements: Statements,
        roster: Roster,
        control: Control,
        log: JobLog,
    ) -> None:
        self._digest, self._log = digest, log
        self._store, self._statements = store, statements
        self._roster, self._control = roster, control

    def erasures(self) -> dict[str, Signed[Requested]]:
        """Return, by id, the erasure requests that have all their signatures."""
        return self._statements.requests(self._roster.approved, self._digest)

    def owed(self) -> list[str]:
        """Return the ids of the erasure requests that the job has yet to serve."""
        return [] if self._control.ending else self.uncertified()

    def uncertified(self) -> list[str]:
        done = self._log.facts().certificates
        return [request for request in self.erasures() if request not in done]

    def restrictions_ever_filed(self) -> dict[str, Signed[Restriction]]:
        return self._statements.restrictions(self._roster.approved, self._digest)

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

    def unsettled_runs(self) -> list[ErasureRun]:
        """Return the erasure runs that are under way, or have something left to deliver."""
        return self._store.runs(job=self._digest, restricts=False, settled=False)

    def open_run(self) -> ErasureRun | None:
        runs = (run for run in self.unsettled_runs() if run.stage in ("repairing", "sealing"))
        return next(runs, None)

    def restriction_runs(self) -> list[ErasureRun]:
        runs = self._store.runs(job=self._digest, restricts=True, settled=False)
        return [run for run in runs if run.stage != "dissolved"]
