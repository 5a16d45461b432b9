"""Previewing and submitting jobs."""

import asyncio
from collections.abc import Collection

from rescind_coordinator.operations.acting import needs
from rescind_coordinator.operations.job_files import JobFileOperations
from rescind_coordinator.planning import readiness, submission
from rescind_coordinator.planning.estimate import Forecast, forecast
from rescind_coordinator.status.jobs import ways_to_steer
from rescind_core.errors import InputError
from rescind_learning.spec.job_file import Spec
from rescind_ledger.accounting.budget import Budget


class SubmittingOperations(JobFileOperations):
    @needs("operator")
    async def datasets(self, silos: Collection[str]) -> dict[str, list[Budget]]:
        """Return, by a dataset's name, its budget at each of these silos that has it."""
        accounts, found = await self._coordinator.budgets.accounts(), dict[str, list[Budget]]()
        for account in (accounts[silo] for silo in silos if silo in accounts):
            for budget in account.budgets:
                if budget.dataset in readiness.datasets_of(account.ledger):
                    found.setdefault(budget.dataset, []).append(budget)
        return dict(sorted(found.items()))

    @needs("operator")
    async def obstacles(
        self, spec: Spec, silos: Collection[str], dataset: str
    ) -> list[readiness.Obstacle]:
        """Return why silos could not approve the job as things stand.

        `submit` refuses none of them, since silos may register their data afterwards.
        """
        accounts = await self._coordinator.budgets.accounts()
        return readiness.find_obstacles(spec, dataset, silos, accounts)

    @needs("operator")
    async def preview(
        self,
        spec: Spec,
        silos: Collection[str],
        dataset: str,
        *,
        guess: int,
        replaces: str | None = None,
    ) -> Forecast:
        """Check a job as `submit` does, and estimate its cost. It stores nothing.

        `guess` stands for each size that is not released yet.
        """
        state_dir, statements = self._state_dir, self._coordinator.statements
        replaces = self._predecessor(replaces)
        submission.submitted_before(state_dir, spec, silos, dataset, replaces)
        candidate = submission.Submission(
            state_dir, statements, spec, silos, dataset, replaces, self._offers
        )
        built = await asyncio.to_thread(candidate.build)
        candidate.check(built)
        return await asyncio.to_thread(
            forecast,
            spec,
            dict.fromkeys(silos, guess) | statements.sizes(silos, dataset),
            code=built.files.code,
            pretrained=candidate.weights,
            released_size_noise=candidate.size_noise,
            files=built.files,
        )

    @needs("operator")
    def submit(
        self, spec: Spec, silos: Collection[str], dataset: str, replaces: str | None = None
    ) -> bytes:
        """Submit a job, and return its document for the silos to approve.

        `replaces` names the job to retire once this one is in service. Weights that the user has
        offered for the job are gone afterwards, whether it is accepted or not.
        """
        state_dir, statements = self._state_dir, self._coordinator.statements
        try:
            old = self._predecessor(replaces)
            row = submission.submit(
                state_dir, statements, spec, silos, dataset, self._user, old, self._offers
            )
        finally:
            if digest := spec.model.brought_weights:
                self._offers.discard(digest)
        if row.digest not in self._coordinator.runners:
            self._coordinator.start(row)
        return row.document

    def _predecessor(self, replaces: str | None) -> str | None:
        """Return the digest of the job that is to be replaced, if any."""
        if not replaces:
            return None
        old = self._coordinator.runner(replaces)
        if "retire" not in ways_to_steer(old):
            raise InputError(
                f"The job {old.job.row.name!r} has no model in service to be replaced.",
                "Submit the new job without a predecessor, and so without --replaces. End a job "
                "that is still training on its page, or with `rescind operator cancel`.",
            )
        return old.job.digest
