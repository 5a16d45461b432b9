"""Steering, refreshing, measuring and amending a job."""

from collections.abc import Collection

from rescind_coordinator.erasure import refresh, runs
from rescind_coordinator.evaluation import on_demand
from rescind_coordinator.jobs import amendments
from rescind_coordinator.operations.acting import Acting, needs
from rescind_coordinator.planning import planner
from rescind_coordinator.status.jobs import ways_to_steer
from rescind_coordinator.storage.tables import JobRow
from rescind_core.errors import InputError
from rescind_ledger import certificate_text
from rescind_ledger.entries.amendment import Amendment
from rescind_ledger.entries.coordinator import (
    AmendmentProposed,
    Choice,
    RefreshChosen,
    RefreshRequested,
    Steered,
    Steering,
)
from rescind_ledger.entries.measurements import EvaluationRequested


class JobOperations(Acting):
    @needs("operator")
    def steer(self, name: str, action: Steering) -> None:
        """Pause, resume, cancel or retire a job. Resuming also retries, and readmits silos."""
        runner = self._coordinator.runner(name)
        job = runner.job
        if job.control.ending:
            raise InputError(
                f"The job {job.row.name!r} is {job.control.ending}.",
                "Submit a new one with `rescind operator submit`.",
            )
        if action not in ways_to_steer(runner) | {"resume"}:
            raise InputError(
                f"You cannot {action} the job {job.row.name!r} now.",
                "A job can be paused while it trains, cancelled before its model is in service, "
                "and retired after that. `rescind operator status JOB` shows its state.",
            )
        if action != "resume" or job.control.paused or job.control.barred or runner.stalled:
            self._store.save(Steered(job_digest=job.digest, action=action, by=self._user))
        runner.wake()

    @needs("operator")
    def refresh(self, name: str, *, even_if_unchanged: bool = False) -> None:
        """Ask for a refresh now, or as soon as the silos' policies allow one."""
        job = (runner := self._coordinator.runner(name)).job
        if not job.approved.spec.refresh:
            raise InputError(
                f"The job {job.row.name!r} has no refresh section, so its ε pays for one training.",
                "Add `refresh: {times: 12, every_days: 30}` to its file, give it another name, and "
                f"run `rescind operator submit --replaces {job.row.name}`.",
            )
        if job.control.ending or job.row.stage != "serving":
            raise InputError(
                f"The job {job.row.name!r} has no model in service to refresh.",
                "`rescind operator status JOB` shows its state.",
            )
        if refresh.awaits_choice(job):
            raise InputError(
                f"The last refresh of {job.row.name!r} awaits your choice.",
                "Run `rescind operator refresh JOB` with --keep new or --keep old.",
            )
        self._store.save(
            RefreshRequested(
                job_digest=job.digest, even_if_unchanged=even_if_unchanged, by=self._user
            )
        )
        runner.wake()

    @needs("operator")
    def retrain(self, name: str) -> None:
        """Train a job without privacy again from the start, which makes its erasures exact."""
        job = (runner := self._coordinator.runner(name)).job
        if not job.approved.retrains_on_demand:
            raise InputError(
                f"The job {job.row.name!r} cannot be trained again outside its plan.",
                certificate_text.remedy(refreshes=bool(job.approved.spec.refresh), on_demand=False),
            )
        if not (runner.is_done and job.row.stage == "serving") or job.requests.open_run():
            raise InputError(
                f"The job {job.row.name!r} has no model in service, or is busy.",
                "`rescind operator follow JOB` waits for it, and says why if it stalls.",
            )
        if reason := on_demand.too_few_silos(job):
            raise InputError(reason, "Ask again once the others are back.")
        self._store.save(runs.new(job, [], "retrain"), self._acted("retrain", job.row.name))
        runner.wake()

    @needs("operator")
    def evaluate(self, name: str, *, new_persons: bool = False) -> None:
        """Ask for the model in service to be measured, on the holdout or on new persons."""
        job = (runner := self._coordinator.runner(name)).job
        on_demand.require_possible(job, new_persons=new_persons)
        if job.log.measurements.requested:
            raise InputError(
                f"An evaluation of {job.row.name!r} is under way.",
                "Wait for it with `rescind operator follow JOB`.",
            )
        self._store.save(
            EvaluationRequested(job_digest=job.digest, new_persons=new_persons, by=self._user)
        )
        runner.wake()

    @needs("operator")
    def choose_model(self, name: str, keep: Choice) -> None:
        """Choose between the model in service, and a refreshed one that is worse."""
        job = (runner := self._coordinator.runner(name)).job
        if not refresh.awaits_choice(job):
            raise InputError(
                f"No refresh of {job.row.name!r} awaits a choice.",
                "To ask for a refresh, leave --keep out.",
            )
        self._store.save(RefreshChosen(job_digest=job.digest, keep=keep, by=self._user))
        runner.wake()

    @needs("operator")
    def amend(self, name: str, silos: Collection[str], threshold: int | None = None) -> Amendment:
        """Propose new members to a job's silos, in place of any amendment that is still open."""
        job = self._coordinator.runner(name).job
        amendment = amendments.draft(job, silos, threshold)
        if amendment != amendments.open_amendment(job):
            self._store.save(
                AmendmentProposed(job_digest=job.digest, amendment=amendment, by=self._user)
            )
        return amendment

    @needs("operator")
    def train_further(self, name: str, rounds: int) -> None:
        """Have a job go on training until it has run `rounds` rounds in total."""
        runner = self._coordinator.runner(name)
        job = runner.job
        planner.require_rounds(job.approved.spec, rounds)
        (stored,) = self._store.rows(JobRow, digest=job.digest)  # `job.row` may be mid-step.
        if job.control.ending or stored.stage == "withdrawn":
            raise InputError(
                f"The job {stored.name!r} has no model to train.",
                "Submit a new one with `rescind operator submit`.",
            )
        planned = job.approved.plan.rounds if stored.stage == "training" else 0
        if rounds < (least := max(stored.rounds, stored.wanted_rounds, planned)):
            raise InputError(
                f"The job {stored.name!r} {'has run' if least == stored.rounds else 'trains to'} "
                f"{least} rounds already, which is more than {rounds}.",
                "Set --to to the total number of rounds, counting those that have run. To stop "
                "training, use `rescind operator pause`.",
            )
        job.row.wanted_rounds = stored.wanted_rounds = rounds
        self._store.save(
            stored, self._acted("train-further", f"{job.row.name}, to {rounds} rounds")
        )
        runner.wake()
