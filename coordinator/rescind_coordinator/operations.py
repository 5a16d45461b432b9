"""All that a user can ask of the coordinator. The command line and the console both come here."""

import asyncio
from collections.abc import Collection

from rescind_coordinator import enrolment
from rescind_coordinator.auth import users
from rescind_coordinator.auth.users import UserRole
from rescind_coordinator.daemon import Coordinator
from rescind_coordinator.erasure import proposals
from rescind_coordinator.exports import audit, model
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
from rescind_ledger.entries.coordinator import Acted, Selection, Steered, Steering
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
            dict.fromkeys(silos, guess) | {s: one.size or guess for s, one in released.items()},
            code=self._state_dir.plugins.code_for(spec.model),
            pretrained=pretrained.weights_for(self._state_dir, spec),
            released_size_noise=self._coordinator.statements.least_size_noise(silos, dataset),
        )

    def submit(self, spec: Spec, silos: Collection[str], dataset: str) -> bytes:
        """Submit a job, and return its document for the silos to approve."""
        statements = self._coordinator.statements
        row = submission.submit(self._state_dir, statements, spec, silos, dataset, self._user)
        if row.digest not in self._coordinator.runners:
            self._coordinator.start(row)
        return row.document

    def steer(self, name: str, action: Steering) -> None:
        """Pause, resume or cancel a job. Resuming also retries a stall and readmits silos."""
        runner = self._coordinator.runner(name)
        job = runner.job
        if job.control.cancelled:
            raise InputError(
                f"The job {job.row.name!r} is cancelled.",
                "Submit a new one with `rescind operator submit`.",
            )
        if action not in ways_to_steer(runner) | {"resume"}:
            raise InputError(
                f"The job {job.row.name!r} cannot take a {action} now.",
                "A job can be paused only while it trains, and cancelled only before its model is "
                "in service. `rescind operator status JOB` shows its state.",
            )
        if action != "resume" or job.control.paused or job.control.barred or runner.stalled:
            self._store.save(Steered(job_digest=job.digest, action=action, by=self._user))
        runner.wake()

    def train_further(self, name: str, rounds: int) -> None:
        """Have a job go on training until it has run `rounds` rounds in total."""
        runner = self._coordinator.runner(name)
        job = runner.job
        planner.require_rounds(job.approved.spec, rounds)
        (stored,) = self._store.rows(JobRow, digest=job.digest)  # `job.row` may be mid-step.
        if job.control.cancelled or stored.stage == "withdrawn":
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
        """Retract an open proposal. Requests that silos have already signed stay in force."""
        jobs = (runner.job for runner in self._coordinator.runners.values())
        if number not in (r.head.seq for job in jobs for r, _ in proposals.open_proposals(job)):
            raise InputError(
                f"No open proposal has the number {number}.",
                "`rescind operator status JOB` lists the open proposals with their numbers.",
            )
        self.note(proposals.RETRACT, str(number))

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
