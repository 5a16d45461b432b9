"""All that a user can ask of the coordinator. The command line and the console both come here."""

import asyncio
from collections.abc import Collection

from rescind_coordinator import enrolment
from rescind_coordinator.auth import users
from rescind_coordinator.auth.users import UserRole
from rescind_coordinator.daemon import Coordinator
from rescind_coordinator.erasure import proposals, refresh, runs
from rescind_coordinator.evaluation import on_demand, probes
from rescind_coordinator.exports import audit, model
from rescind_coordinator.jobs import amendments
from rescind_coordinator.jobs.job_log import RETRACT
from rescind_coordinator.planning import planner, pretrained, submission
from rescind_coordinator.planning.estimate import Forecast, forecast
from rescind_coordinator.status import survey
from rescind_coordinator.status.jobs import ways_to_steer
from rescind_coordinator.status.views import Status
from rescind_coordinator.storage import backup
from rescind_coordinator.storage.store import Removal
from rescind_coordinator.storage.tables import JobRow, UserRow
from rescind_core.errors import InputError
from rescind_core.private_files import make_private_folder, write_private
from rescind_learning.data.public_inputs import parse_inputs
from rescind_learning.spec.job_file import Spec
from rescind_ledger import certificate_text
from rescind_ledger.entries.amendment import Amendment
from rescind_ledger.entries.coordinator import (
    Acted,
    AmendmentProposed,
    Choice,
    RefreshChosen,
    RefreshRequested,
    Selection,
    Steered,
    Steering,
)
from rescind_ledger.entries.measurements import EvaluationRequested
from rescind_proto import pb


class Operations:
    """One user's actions. Each is logged under that user's name, together with what it changes."""

    def __init__(self, coordinator: Coordinator, user: str) -> None:
        self._coordinator = coordinator
        self._state_dir, self._store = coordinator.state_dir, coordinator.state_dir.store
        self._user = user

    async def look(self) -> Status:
        """Return the status of the whole federation."""
        return await survey.status(self._coordinator)

    def note(self, action: str, subject: str | None = None) -> None:
        """Log an action that changes nothing else."""
        self._store.save(self._acted(action, subject))

    def invite(self, silo: str, hours: int) -> pb.Invitation:
        return enrolment.invite(
            self._state_dir, silo, hours, self._coordinator.address, by=self._user
        )

    def revoke(self, silo: str) -> None:
        enrolment.revoke(self._state_dir, silo, by=self._user)
        self._coordinator.pool.hang_up(silo)
        self._coordinator.wake_jobs_of(silo)

    async def preview(
        self, spec: Spec, silos: Collection[str], dataset: str, *, guess: int
    ) -> Forecast:
        """Estimate a job's cost, and store nothing. `guess` stands for each unreleased size."""
        released = self._coordinator.statements.sizes(silos, dataset)
        return await asyncio.to_thread(
            forecast,
            spec,
            dict.fromkeys(silos, guess) | released,
            code=self._state_dir.plugins.code_for(spec.model),
            pretrained=pretrained.weights_for(self._state_dir, spec),
            released_size_noise=self._coordinator.statements.least_size_noise(silos, dataset),
        )

    def submit(
        self, spec: Spec, silos: Collection[str], dataset: str, replaces: str | None = None
    ) -> bytes:
        """Submit a job, and return its document for the silos to approve.

        `replaces` names the job to retire once this one is in service.
        """
        if replaces:
            old = self._coordinator.runner(replaces)
            if "retire" not in ways_to_steer(old):
                raise InputError(
                    f"The job {old.job.row.name!r} has no model in service to be replaced.",
                    "Leave --replaces out. End a job that is still training with `rescind operator "
                    "cancel`.",
                )
            replaces = old.job.digest
        statements = self._coordinator.statements
        row = submission.submit(
            self._state_dir, statements, spec, silos, dataset, self._user, replaces
        )
        if row.digest not in self._coordinator.runners:
            self._coordinator.start(row)
        return row.document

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

    async def supply_probe(self, name: str, probe: str, rows: bytes) -> None:
        runner = self._coordinator.runner(name)
        await probes.supply(runner.job, probe, rows, by=self._user)
        runner.wake()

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

    def amend(self, name: str, silos: Collection[str], threshold: int | None = None) -> Amendment:
        """Propose new members to a job's silos, in place of any amendment that is still open."""
        job = self._coordinator.runner(name).job
        amendment = amendments.draft(job, silos, threshold)
        if amendment != amendments.open_amendment(job):
            self._store.save(
                AmendmentProposed(job_digest=job.digest, amendment=amendment, by=self._user)
            )
        return amendment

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

    async def supply_public_data(self, name: str, inputs: bytes) -> None:
        """Store public inputs, so that distillation and not FUSED follows a silo's subtraction."""
        job = self._coordinator.runner(name).job
        await asyncio.to_thread(parse_inputs, inputs, job.approved.spec.data)
        make_private_folder(job.model.public_inputs.parent)
        await asyncio.to_thread(write_private, job.model.public_inputs, inputs)
        self.note("supply-public-data", job.row.name)

    async def download_model(self, name: str) -> dict[str, bytes]:
        job = self._coordinator.runner(name).job
        return await model.download(job, self._state_dir.identity, to=self._user)

    async def preview_proposal(self, form: proposals.ProposalForm) -> list[str]:
        coordinator, accounts = self._coordinator, await self._coordinator.budgets.accounts()
        jobs = (runner.job for runner in coordinator.runners.values())
        return proposals.consequences(coordinator.runner(form.job).job, form, jobs, accounts)

    def propose(self, form: proposals.ProposalForm) -> None:
        job = self._coordinator.runner(form.job).job
        self._store.save(proposals.draft(job, form, by=self._user))

    def retract(self, number: int) -> None:
        """Retract a proposal or an amendment. Requests that silos have signed stay in force."""
        jobs = [runner.job for runner in self._coordinator.runners.values()]
        records = [record for job in jobs for record, _ in proposals.open_proposals(job)]
        records += (job.log.proposed[0] for job in jobs if job.log.proposed)
        if number not in (record.head.seq for record in records):
            raise InputError(
                f"No open proposal has the number {number}.",
                "`rescind operator status JOB` lists the open proposals with their numbers.",
            )
        self.note(RETRACT, str(number))

    async def export(self, selection: Selection) -> dict[str, bytes]:
        return await audit.export_audit(self._coordinator, selection, to=self._user)

    async def back_up(self) -> dict[str, bytes]:
        return await asyncio.to_thread(backup.snapshot(self._state_dir, by=self._user))

    async def set_user(
        self, name: str, role: UserRole | None, password: str | None, *, single_sign_on: bool
    ) -> None:
        """Add a console user, or change the role or the way of signing in of an existing one."""
        name = users.require_name(name)
        hashed = (
            None if password is None else await asyncio.to_thread(users.hash_password, password)
        )
        known = next(iter(self._store.rows(UserRow, name=name)), None)
        role = role or (known.role if known else None)
        if role is None or not (known or hashed or single_sign_on) or (hashed and single_sign_on):
            raise InputError(
                f"{name} needs a role, and either a password or single sign-on.",
                "Give --role, and either a password or --sso.",
            )
        if known and not (hashed or single_sign_on):
            hashed = known.password
        how = ", with a new password" if password else ", by single sign-on" * single_sign_on
        acted = self._acted("change-user" if known else "add-user", f"{name}, as {role}{how}")
        self._store.save(UserRow(name=name, role=role, password=hashed), acted)

    def remove_user(self, name: str) -> None:
        if not (found := self._store.rows(UserRow, name=users.normal_name(name))):
            raise InputError(f"No user is named {name!r}.", "The console's Users page lists them.")
        self._store.save(Removal(found[0]), self._acted("remove-user", found[0].name))

    def _acted(self, action: str, subject: str | None) -> Acted:
        return Acted(by=self._user, action=action, subject=subject)
