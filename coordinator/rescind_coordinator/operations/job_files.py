"""The files that go with a job: plug-ins, pretrained weights, public data and probes."""

import ast
import asyncio

from rescind_coordinator.evaluation import probes
from rescind_coordinator.operations.acting import Acting, needs
from rescind_coordinator.planning import inventory, pretrained
from rescind_coordinator.planning.offers import KEPT_S, Offers
from rescind_core.errors import InputError
from rescind_core.private_files import make_private_folder, shred, write_private
from rescind_crypto.hashing import content_digest
from rescind_learning.bundle.probes import Probe
from rescind_learning.data.public_inputs import parse_inputs, serialise_inputs
from rescind_learning.job.job import Job
from rescind_learning.job.pretrained import fetch_pretrained, require_safetensors
from rescind_learning.spec.job_file import Spec


class JobFileOperations(Acting):
    @property
    def _offers(self) -> Offers:
        return Offers(self._state_dir, self._user)

    @needs("auditor")
    def job_as_submitted(self, name: str) -> Job:
        return Job.model_validate_json(self._coordinator.runner(name).job.row.document)

    @needs("auditor")
    def job_files(self, name: str) -> inventory.JobFiles:
        return inventory.files_of(self._coordinator.runner(name).job)

    @needs("operator")
    def plugins(self) -> list[inventory.InstalledPlugin]:
        return inventory.plugins(self._state_dir)

    @needs("administrator")
    def install_plugin(self, code: bytes) -> str:
        """Install a plug-in, and return its digest. Nothing is run until a job names it.

        The coordinator runs that code beside its keys, so an operator may use it but not bring it.
        """
        _require_python(code)
        self._state_dir.plugins.install(code)
        self.note(inventory.INSTALL_PLUGIN, digest := content_digest(code))
        return digest

    @needs("operator")
    async def offer_weights(self, weights: bytes) -> str:
        """Keep pretrained weights for a job that is about to name them, and return their digest.

        Only this user can use them. They are shredded when that job is submitted or refused, or
        else after an hour. Weights that are refused here never reach the disk.
        """
        await asyncio.to_thread(require_safetensors, weights)
        pretrained.require_foreign(self._state_dir, weights)
        offers, loop = self._offers, asyncio.get_running_loop()
        await asyncio.to_thread(offers.discard_old)
        digest = await asyncio.to_thread(offers.put, weights)
        loop.call_later(KEPT_S + 1, loop.run_in_executor, None, offers.discard_old)
        return digest

    @needs("operator")
    def has_offered(self, digest: str) -> bool:
        return self._offers.has(digest)

    @needs("operator")
    async def fetch_weights(self, spec: Spec) -> Spec:
        """Offer the model that `model.name` has on the Hugging Face Hub, and pin it in the spec.

        A model that an earlier job has pinned in the same way is here already.
        """
        if pretrained.is_known(self._state_dir, spec.model):
            return spec
        spec, weights = await asyncio.to_thread(fetch_pretrained, spec)
        await self.offer_weights(weights)
        return spec

    @needs("operator")
    async def supply_public_data(self, name: str, inputs: bytes) -> None:
        """Store public inputs, so that distillation and not FUSED follows a silo's subtraction."""
        job = self._coordinator.runner(name).job
        # Written anew, so that nothing but the inputs is kept.
        kept = await asyncio.to_thread(
            lambda: serialise_inputs(parse_inputs(inputs, job.approved.spec.data))
        )
        make_private_folder(job.model.public_inputs.parent)
        write_private(job.model.public_inputs, kept)  # Not in a thread, where two could cross.
        self.note(inventory.SUPPLY_PUBLIC_DATA, job.row.name)

    @needs("operator")
    def remove_public_data(self, name: str) -> None:
        job = self._coordinator.runner(name).job
        if job.progress.stage == "distilling":
            raise InputError(
                "An erasure is using the public data just now.", "Remove it once that is done."
            )
        if job.model.public_inputs.exists():
            shred(job.model.public_inputs)
            self.note("remove-public-data", job.row.name)

    @needs("operator")
    async def supply_probe(self, name: str, probe: str, rows: bytes) -> None:
        """Keep a probe's rows under a name. No rows remove it."""
        runner = self._coordinator.runner(name)
        if rows:  # Written anew, as above.
            data = runner.job.approved.spec.data
            rows = await asyncio.to_thread(lambda: Probe.parse(rows, data).serialise())
        await probes.supply(runner.job, probe, rows, by=self._user)
        runner.wake()


def _require_python(code: bytes) -> None:
    try:
        problem = None if ast.parse(code).body else "it has no code"
    except SyntaxError as error:
        problem = f"{error.msg}, in line {error.lineno}" if error.lineno else error.msg
    except (ValueError, RecursionError, MemoryError):
        problem = "it cannot be parsed"
    if problem:
        raise InputError(
            f"The plug-in is not a Python file: {problem}.",
            "Give the .py file that defines build(shape, outputs).",
        )
