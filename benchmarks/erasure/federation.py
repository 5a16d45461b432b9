"""Run the real coordinator and agents over mutual TLS, in one process so that CPU time adds up."""

import asyncio
import dataclasses
import math
import shutil
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from unittest import mock

from benchmarks.erasure import timing
from benchmarks.erasure.fashion import Images
from rescind.simulation import checks, outputs, parties
from rescind.simulation.erasures import Administrators
from rescind.targets import Orders
from rescind_coordinator.connections.pool import Timeouts
from rescind_coordinator.erasure import runs
from rescind_coordinator.planning import planner
from rescind_coordinator.rpc.client import Operator
from rescind_coordinator.rpc.server import serve
from rescind_crypto.hashing import content_digest
from rescind_learning.bundle.model import Bundle
from rescind_learning.job.job import Job
from rescind_learning.models.layout import Weights
from rescind_learning.spec.job_file import Spec
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.entries.coordinator import ModelMade, Summed
from rescind_ledger.verify.verifier import verify
from rescind_proto.channel import dial
from rescind_silo.agent.daemon import Agent
from rescind_silo.client.rpc import announce
from rescind_silo.data.inspection import describe_file
from rescind_silo.storage.state_dir import StateDir


@dataclass(frozen=True, kw_only=True)
class Outcome:
    model: Bundle
    seconds: float
    """CPU time of all parties, except for preparing the inputs."""
    upload: int
    """One silo's bytes, in all sums."""
    epsilon: float | None
    """The running ε of the silo that has spent most."""
    certificate: Certificate | None
    seed: bytes
    """The seed of the model's initial weights."""
    unclosed: Weights | None = None
    """After an erasure: the repaired weights, before any class's output was closed."""


class Federation:
    def __init__(self, folder: Path, spec: Spec, silos: Mapping[str, Images]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.spec = folder, spec
        self._files = {name: rows.save(folder / f"{name}.npz") for name, rows in silos.items()}
        self._logged = 0

    def fork(self, name: str, silos: Mapping[str, Images]) -> Self:
        """Copy every party's state, so that each method starts from the same trained model."""
        shutil.copytree(self.folder / "state", self.folder / name / "state")
        fork = type(self)(self.folder / name, self.spec, silos)
        fork._logged = self._logged
        return fork

    def remove(self) -> None:
        shutil.rmtree(self.folder)

    def person_of_a_first_slice(self, silo: str, rows: Images) -> str:
        state_dir = StateDir(self.folder / "state" / "silos" / silo)
        (folder,), pseudonyms = (
            (state_dir.folder / "jobs").iterdir(),
            state_dir.pseudonyms(self.spec.name),
        )
        place = state_dir.job(folder.name).sharding.place
        return next(id for id in map(str, rows.person) if place(pseudonyms.position(id)) == (0, 0))

    def run(
        self, orders: Orders, *, public: Images | None = None, absent: Collection[str] = ()
    ) -> Outcome:
        merged, merge = [], runs.merged

        async def recorded(*arguments: Any) -> Weights:
            merged.append(await merge(*arguments))
            return merged[-1]

        with mock.patch.object(runs, "merged", recorded):
            outcome = asyncio.run(self._run(orders, public, absent))
        return dataclasses.replace(outcome, unclosed=merged[-1]) if orders.erase else outcome

    async def _run(self, orders: Orders, public: Images | None, absent: Collection[str]) -> Outcome:
        spec, state = self.spec, self.folder / "state"
        registrations = {name: describe_file(path, spec.data) for name, path in self._files.items()}
        everyone = parties.set_up(state, spec, registrations, cap=planner.bound_of(spec))
        everyone.allow(checks.risks_for(spec, orders, threshold=3, remaining=len(self._files)))
        for silo in everyone.silos.values():  # In some controls, rows have been deleted.
            silo.extracts(spec.name).refresh(lambda cause: True)
        async with AsyncExitStack() as stack:
            timeouts = Timeouts(absence=math.inf, gone=frozenset(absent))
            address = await stack.enter_async_context(serve(state / "coordinator", timeouts))
            operator = Operator(await stack.enter_async_context(dial(address, everyone.operator)))
            state_dirs = everyone.state_dirs
            await stack.enter_async_context(
                _agents([state_dirs[s] for s in state_dirs if s not in absent], address)
            )
            document = await operator.submit(spec, everyone.roster, spec.name)
            job = content_digest(document)
            for silo in everyone.silos.values():
                silo.approve(document, digest=job)
            if public:
                await operator.supply_public_data(job, public.inputs())
            async with operator.holding_erasures(job):
                Administrators(spec, everyone.silos).file(orders)
                start = timing.seconds()
                for state_dir in state_dirs.values():
                    await announce(state_dir, address)
            if orders.train_to:
                await operator.train_further(job, orders.train_to)
            if orders.refresh:
                await operator.refresh(job)
            await _follow(operator, job)
            if orders.refresh and (await operator.look()).jobs[0].refresh.worse:
                await operator.choose_model(job, "new")
                await _follow(operator, job)
            seconds = timing.seconds() - start
            outputs.write_model(state, await operator.download_model(job))

            audit = verify(await operator.export_audit())
        entries = [record.entry for record in audit.log[self._logged :]]
        self._logged = len(audit.log)
        made = (record.entry for record in audit.log if isinstance(record.entry, ModelMade))
        retrained = [model.run for model in made if model.method == "retrain"]
        seeds = [Job.model_validate_json(document).seed, *retrained]
        return Outcome(
            model=Bundle.load(state / "model"),
            seconds=seconds,
            upload=sum(entry.upload_bytes for entry in entries if isinstance(entry, Summed)),
            epsilon=spec.privacy and max(spent.epsilon for spent in audit.spending.values()),
            certificate=next((entry for entry in entries if isinstance(entry, Certificate)), None),
            seed=bytes.fromhex(seeds[-1]),
        )


async def _follow(operator: Operator, job: str) -> None:
    async for _ in operator.follow(job):
        pass


@asynccontextmanager
async def _agents(state_dirs: Collection[StateDir], address: str) -> AsyncIterator[None]:
    tasks = [asyncio.create_task(Agent(state_dir, address).run()) for state_dir in state_dirs]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
