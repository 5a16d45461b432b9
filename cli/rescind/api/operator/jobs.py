"""Submitting, steering, refreshing and amending jobs."""

from collections.abc import Iterable

from rescind.api.inputs import JobLike, PathLike, Rows, as_file, listed, path_of, read_job
from rescind.api.operator.watching import Watching, find_job, whole_number
from rescind.api.results import JobStatus, Submission
from rescind.output.terminal import note
from rescind_core.file_errors import explained
from rescind_crypto.hashing import content_digest
from rescind_ledger.entries.amendment import Amendment
from rescind_ledger.entries.coordinator import Choice, Steering


class Jobs(Watching):
    def submit(
        self,
        job: JobLike,
        *,
        silos: Iterable[str] = (),
        dataset: str | None = None,
        replaces: str | None = None,
        plugin: PathLike | None = None,
    ) -> Submission:
        """Submit a job file, or the same keys in a dictionary, for the silos to approve.

        By default it is for all silos, on the dataset that has the job's name. `replaces` is a job
        to retire once this one is in service. `plugin` is the file with the model's code: unless it
        is installed already, that needs an administrator.
        """
        (spec, weights), before = (files := read_job(job)), self.status()
        old = find_job(before, replaces) if replaces else None
        name = dataset or (old.dataset if old else spec.name)
        roster = sorted(set(listed(silos) or before.default_roster(name)))
        if plugin and (code := files.code(plugin)):
            self._install(code)
        if weights:
            self._call(lambda operator: operator.offer_weights(weights))
        document, obstacles = self._call(
            lambda operator: operator.submit_and_check(
                spec, roster, name, old.digest if old else None
            )
        )
        digest = content_digest(document)
        again = next((one.on_resubmission() for one in before.jobs if one.digest == digest), None)
        names = ", ".join(roster)
        new = f"Submitted {spec.name} to {names}. It starts once they have all approved it."
        return Submission(
            name=spec.name,
            digest=digest,
            silos=roster,
            is_new=again is None,
            notice=again or new,
            obstacles=obstacles,
        )

    def install_plugin(self, file: PathLike) -> str:
        """Have the coordinator trust a plug-in, whose code it then runs. Return its SHA-256."""
        with explained(path := path_of(file)):
            code = path.read_bytes()
        return self._install(code)

    def public_data(self, job: str, rows: Rows) -> int:
        """Give a job unlabelled public rows for distillation, and return their number."""
        from rescind_learning.data.public_inputs import read_inputs

        data = self._call(lambda operator: operator.job(job)).spec.data
        with as_file(rows) as file:
            inputs, notes = read_inputs(data, file)
        for text in notes:
            note(f"Note: {text}")
        self._call(lambda operator: operator.supply_public_data(job, inputs))
        return len(inputs)

    def pause(self, job: str) -> None:
        """Pause a job's training after the current round. Its erasures go on."""
        self._steer(job, "pause")

    def resume(self, job: str) -> None:
        """Resume a job that is paused or stalled, and readmit the silos that failed."""
        self._steer(job, "resume")

    def cancel(self, job: str) -> None:
        """End a job whose model is not in service, and destroy its weights. It is final."""
        self._steer(job, "cancel")

    def retire(self, job: str) -> None:
        """End a job whose model is in service, and destroy the model everywhere. It is final."""
        self._steer(job, "retire")

    def train(self, job: str, to: int) -> JobStatus:
        """Have a model in service trained further, to so many rounds in total."""
        self._call(lambda operator: operator.train_further(job, whole_number("to", to)))
        return self.job(job)

    def refresh(self, job: str, *, even_if_unchanged: bool = False) -> JobStatus:
        """Ask for a refresh now, without waiting for its schedule. `follow` waits for its end."""
        self._call(lambda operator: operator.refresh(job, even_if_unchanged=even_if_unchanged))
        return self.job(job)

    def keep(self, job: str, model: Choice) -> None:
        """Keep the "new" or the "old" model, after a refresh whose model is worse."""
        self._call(lambda operator: operator.choose_model(job, model))

    def amend(
        self, job: str, silos: Iterable[str] = (), *, threshold: int | None = None
    ) -> Amendment:
        """Propose new members for a job with refreshes: by default, all that it never had."""
        status = self.status()
        joining = listed(silos) or status.newcomers(find_job(status, job))
        least = None if threshold is None else whole_number("threshold", threshold)
        return self._call(lambda operator: operator.amend(job, joining, least))

    def _install(self, code: bytes) -> str:
        digest = content_digest(code)
        if not self._call(lambda operator: operator.has_plugin(digest)):
            self._call(lambda operator: operator.install_plugin(code))
        return digest

    def _steer(self, job: str, action: Steering) -> None:
        self._call(lambda operator: operator.steer(job, action))
