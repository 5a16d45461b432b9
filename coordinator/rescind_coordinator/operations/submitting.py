"""Previewing and submitting jobs, with the files that they need."""

import asyncio
from collections.abc import Collection

from rescind_coordinator.evaluation import probes
from rescind_coordinator.operations.acting import Acting, needs
from rescind_coordinator.planning import pretrained, submission
from rescind_coordinator.planning.estimate import Forecast, forecast
from rescind_coordinator.status.jobs import ways_to_steer
from rescind_core.errors import InputError
from rescind_core.private_files import make_private_folder, write_private
from rescind_crypto.hashing import content_digest
from rescind_learning.data.public_inputs import parse_inputs
from rescind_learning.spec.job_file import Spec


class SubmittingOperations(Acting):
    @needs("operator")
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

    @needs("operator")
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

    @needs("administrator")
    def install_plugin(self, code: bytes) -> str:
        """Install a plug-in, and return its digest.

        The coordinator runs that code beside its keys, so an operator may use it but not bring it.
        """
        self._state_dir.plugins.install(code)
        self.note("install-plugin", digest := content_digest(code))
        return digest

    @needs("operator")
    async def offer_weights(self, weights: bytes) -> str:
        """Keep pretrained weights for a job that is about to name them, and return their digest."""
        pretrained.require_foreign(self._state_dir, weights)
        return await asyncio.to_thread(self._state_dir.offered.put, weights)

    @needs("operator")
    async def supply_public_data(self, name: str, inputs: bytes) -> None:
        """Store public inputs, so that distillation and not FUSED follows a silo's subtraction."""
        job = self._coordinator.runner(name).job
        await asyncio.to_thread(parse_inputs, inputs, job.approved.spec.data)
        make_private_folder(job.model.public_inputs.parent)
        await asyncio.to_thread(write_private, job.model.public_inputs, inputs)
        self.note("supply-public-data", job.row.name)

    @needs("operator")
    async def supply_probe(self, name: str, probe: str, rows: bytes) -> None:
        runner = self._coordinator.runner(name)
        await probes.supply(runner.job, probe, rows, by=self._user)
        runner.wake()
