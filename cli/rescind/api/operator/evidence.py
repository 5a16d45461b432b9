"""Measuring a job's model, and taking out models and exports."""

from datetime import date
from pathlib import Path

from rescind.api.inputs import PathLike, Rows, as_file, is_path, path_of
from rescind.api.operator.watching import Watching, find_job
from rescind.api.results import Comparison, Evaluation, JobStatus, Results
from rescind.output.files import require_new, unused_zip, write_out
from rescind.output.terminal import note
from rescind_core import clock
from rescind_core.errors import InputError, RescindError
from rescind_ledger.entries.coordinator import Selection
from rescind_ledger.export.naming import export_name
from rescind_proto import pb


class Evidence(Watching):
    def results(self, job: str) -> Results:
        """Return all that was measured of a job. It costs no budget."""
        return Results.showing(self.job(job).results)

    def compare(self, *jobs: str) -> Comparison:
        """Put the figures of several jobs side by side. It costs no budget."""
        status = self.status()
        return Comparison([Results.showing(find_job(status, job).results) for job in jobs])

    def evaluate(self, job: str, *, new_persons: bool = False) -> Evaluation:
        """Measure the model in service again, on the holdout or on the persons who are new.

        It spends budget that the job has planned for this.
        """
        self._call(lambda operator: operator.evaluate(job, new_persons=new_persons))
        found = self.follow(job)
        if found.evaluating or found.not_evaluated or not (latest := found.results.latest):
            raise RescindError(
                f"{job} was not evaluated. {found.not_evaluated or found.why or ''}".strip(),
                "Ask again once that has changed.",
            )
        return Evaluation.showing(latest)

    def probe(
        self, job: str, rows: Rows, *, name: str | None = None, label: str | None = None
    ) -> Results:
        """Have the current model and each later one scored on made-up or public rows.

        `name` is by default that of the file. `label` is the class to look out for in every row.
        """
        from rescind_learning.bundle.probes import Probe

        if not (name or is_path(rows)):
            raise InputError("The probe has no name.", 'Give it one, as in name="trigger".')
        data = self._call(lambda operator: operator.job(job)).spec.data
        with as_file(rows) as file:
            probe, notes = Probe.read(data, file, None if label is None else str(label))
        for text in notes:
            note(f"Note: {text}")
        return self._supply_probe(job, name or file.stem, probe.serialise())

    def remove_probe(self, job: str, name: str) -> Results:
        """Destroy a probe's rows, and score no later model on them."""
        return self._supply_probe(job, name, b"")

    def retrain(self, job: str) -> JobStatus:
        """Train a job without privacy again from the start, which makes every erasure exact."""
        before = self.job(job)
        self._call(lambda operator: operator.retrain(job))
        if (after := self.follow(job)).versions == before.versions:
            raise RescindError(
                f"{job} keeps its model, as training it again stopped short or changed nothing.",
                "`rescind operator status` shows which silos are connected. Ask again later.",
            )
        return after

    def download(self, job: str, out: PathLike) -> Path:
        """Write a job's model to a new folder or ZIP file, which `rescind.load` opens.

        A later erasure does not change this copy, so its certificate lists it under your name.
        """
        require_new(path := path_of(out))
        if not (files := self._call(lambda operator: operator.download_model(job))):
            raise RescindError(
                f"{job} has no model: it is withdrawn, or trained none.",
                "To get a model, submit a new job with `rescind operator submit`.",
            )
        write_out(path, files)
        return path

    def export(
        self,
        out: PathLike | None = None,
        *,
        job: str | None = None,
        since: date | str | None = None,
        until: date | str | None = None,
    ) -> Path:
        """Write the compliance export to a new folder or ZIP file, and return its path.

        By default that is a ZIP file in the working folder, named for the job and the period.
        """
        found, days = self.job(job) if job else None, (_day(since), _day(until))
        digest = found.digest if found else None
        selection = Selection.model_construct(job_digest=digest, since=days[0], until=days[1])
        name = export_name(selection, found.name if found else None, clock.now().date())
        require_new(path := path_of(out or unused_zip(name)))
        first, last = (day.isoformat() if day else None for day in days)
        message = pb.Selection(job_digest=digest, since=first, until=last)
        write_out(path, self._call(lambda operator: operator.export_audit(message)))
        return path

    def _supply_probe(self, job: str, name: str, rows: bytes) -> Results:
        found = self.job(job)
        self._call(lambda operator: operator.supply_probe(found.digest, name, rows))
        found = self.follow(job) if found.state == "in service" else self.job(job)
        return Results.showing(found.results)


def _day(given: date | str | None) -> date | None:
    try:
        return None if given is None else date.fromisoformat(str(given)[:10])
    except ValueError:
        raise InputError(f"{given!r} is no day.", "Write it as 2030-01-31.") from None
