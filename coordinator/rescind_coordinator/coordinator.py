"""The coordinator's state while it runs, and all that can be asked of it. It knows no gRPC."""

import asyncio
from collections.abc import Collection, Sequence

from rescind_coordinator import planner, restriction, submission
from rescind_coordinator.active_job import ActiveJob
from rescind_coordinator.conversation import failure
from rescind_coordinator.home import Home
from rescind_coordinator.link import Bulk
from rescind_coordinator.model_card import model_card
from rescind_coordinator.runner import Runner
from rescind_coordinator.statements import Statements
from rescind_coordinator.switchboard import Patience, Switchboard
from rescind_coordinator.tables import JobRow, SiloRow
from rescind_crypto.errors import InputError, RescindError
from rescind_crypto.hashing import content_digest
from rescind_crypto.identity import PublicIdentity
from rescind_crypto.private_files import make_private_folder, write_private
from rescind_learning import distillation, starts
from rescind_learning.bundle_files import bundle_files
from rescind_learning.spec import Spec
from rescind_ledger import export
from rescind_ledger.chain import Record
from rescind_ledger.coordinator_entries import Downloaded, Exported, ModelMade, Restricted
from rescind_ledger.head import Head
from rescind_proto import pb

_LARGEST_LEDGER = 1 << 28


class Coordinator:
    def __init__(self, home: Home, patience: Patience) -> None:
        self.home = home
        self.statements = Statements(home.store)
        self.switchboard = Switchboard(patience)
        self._runners: dict[str, Runner] = {}
        self._tasks: list[asyncio.Task[None]] = []
        for row in home.store.rows(JobRow):
            self._start(row)

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def runner(self, digest: str) -> Runner:
        if digest not in self._runners:
            raise InputError(f"No job has the digest {digest!r}.", "Submit the job first.")
        return self._runners[digest]

    def wake_jobs_of(self, silo: str) -> None:
        for runner in self._runners.values():
            if silo in runner.job.approved.roster:
                runner.wake()

    def submit(self, spec: Spec, silos: Collection[str], dataset: str) -> bytes:
        row = submission.submit(self.home, self.statements, spec, silos, dataset)
        if row.digest not in self._runners:
            self._start(row)
        return row.document

    def train_further(self, digest: str, rounds: int) -> None:
        """Have a job train on until it has run so many rounds in all."""
        runner = self.runner(digest)
        job = runner.job
        planner.require_rounds(job.approved.spec, rounds)
        job.row.wanted_rounds = rounds
        (stored,) = self.home.store.rows(JobRow, digest=digest)  # The runner's may be mid-step.
        stored.wanted_rounds = rounds
        self.home.store.save(stored)
        runner.wake()

    def supply_public_data(self, digest: str, inputs: bytes) -> None:
        """From now on, distillation follows a subtraction in this job, in place of FUSED."""
        job = self.runner(digest).job
        distillation.parse_inputs(inputs, job.approved.spec.data)
        make_private_folder(job.public_inputs.parent)
        write_private(job.public_inputs, inputs)

    async def hand_out_model(self, digest: str, *, to: str) -> dict[str, bytes]:
        """Return the model's folder, which is empty if the model is withdrawn."""
        job = self.runner(digest).job
        if (state := _servable(job)) is None:
            return {}
        weights = await restriction.served_weights(job)
        model = await asyncio.to_thread(content_digest, weights)
        if _servable(job) != state:  # A request may have come while the file was read.
            return await self.hand_out_model(digest, to=to)
        self.home.store.save(Downloaded(job_digest=digest, model=model, by=to))
        own = [r for r in self.home.store.log if getattr(r.entry, "job_digest", None) == digest]
        return await asyncio.to_thread(self._bundle, job, weights, own)

    def _bundle(self, job: ActiveJob, weights: bytes, log: Sequence[Record]) -> dict[str, bytes]:
        start, entries = job.parts().start, [record.entry for record in log]
        return bundle_files(
            job.approved.spec,
            weights,
            frozen=starts.frozen_part(job.member.module, start) if start else None,
            shards=job.approved.plan.shards,
            lineage=[
                {"time": record.time.isoformat(), **entry.model_dump(mode="json", exclude={"kind"})}
                for record in log
                if isinstance(entry := record.entry, ModelMade | Restricted)
            ],
            card=model_card(job.approved, job.digest, entries, weights=job.network.size),
            signer=self.home.identity,
        )

    async def export_audit(self, *, to: str) -> dict[str, bytes]:
        store = self.home.store
        keys = {silo.name: PublicIdentity(silo.key) for silo in store.rows(SiloRow)}
        heads: dict[str, Head] = {}
        sent = {silo: bytearray() for silo in keys}

        def take(silo: str, reply: pb.Reply) -> None:
            heads[silo] = Head.from_message(reply.head, keys[silo])

        await self.switchboard.gather(keys)
        async with self.switchboard.converse(keys) as silos:
            await silos.ask(
                pb.Command(send_ledger=pb.Empty()),
                take,
                bulk=lambda silo: Bulk(take=sent[silo].extend, limit=_LARGEST_LEDGER),
            )
            erased = export.erased_silos(store.log)
            if needed := {s: why for s, why in silos.dropped.items() if s not in erased}:
                raise failure("The export needs the ledger of every silo", needed)
            store.witness(heads)
            store.save(Exported(by=to, heads=heads))
        ledgers = {silo: bytes(sent[silo]) for silo in heads}
        return export.assemble(store.log, ledgers, [row.document for row in store.rows(JobRow)])

    def _start(self, row: JobRow) -> None:
        runner = Runner(ActiveJob(row, self.home, self.statements, self.switchboard))
        self._runners[row.digest] = runner
        self._tasks.append(asyncio.create_task(runner.run()))


def _servable(job: ActiveJob) -> tuple[str, list[int]] | None:
    """Return what makes up the model: its base, and the runs of its restrictions."""
    if job.row.stage == "training":
        raise RescindError("The model is not trained yet.", "Wait for the job to finish.")
    if job.owed() or restriction.is_behind(job):
        raise RescindError(
            "The model still owes an erasure or a restriction, so it is not handed out.",
            "Wait until that has been carried out.",
        )
    return (
        (job.row.model, [run.number for run in job.restriction_runs()]) if job.row.model else None
    )
