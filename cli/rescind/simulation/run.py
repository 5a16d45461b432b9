"""A simulation from start to end."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import grpc

from rescind.simulation import outputs, parties
from rescind.simulation.filing import erased_classes, file_requests
from rescind.simulation.processes import Processes
from rescind.simulation.setbacks import setbacks
from rescind.simulation.targets import Class, Target
from rescind.terminal import ShowProgress, live_progress, note
from rescind_coordinator import planner
from rescind_coordinator.operator_client import Operator
from rescind_coordinator.submission import choose_threshold
from rescind_crypto.errors import InputError, RescindError
from rescind_crypto.hashing import content_digest
from rescind_crypto.locks import locked
from rescind_learning.job import Job
from rescind_learning.spec import Spec
from rescind_ledger.export import require_silo_names
from rescind_ledger.silo_entries import Policy
from rescind_ledger.verifier import Verified, verify
from rescind_proto.channel import dial
from rescind_silo.administration import check_file, describe_file
from rescind_silo.agent import announce


def run(
    spec: Spec, files: Mapping[str, Path], folder: Path, targets: Collection[Target]
) -> Verified:
    """Train what is not trained, erase what is not erased, and return the verified export."""
    # Everything that can be wrong with the input shows here, before anything is stored or spent.
    require_silo_names(files)
    policy = Policy(
        allow_no_privacy=spec.privacy is None, allow_pairs=choose_threshold(spec, len(files)) < 3
    )
    cap = planner.plan(spec).bound
    _require_a_class_to_remain(spec, targets)
    registrations = {silo: describe_file(path, spec.data) for silo, path in files.items()}
    notes = [text for file in registrations.values() for text in check_file(file, spec.data)]
    if policy.allow_no_privacy:
        notes.append("privacy is none, so nothing limits what the model reveals of a person.")
    if policy.allow_pairs:
        notes.append("in a sum of two silos, each can work out the other's update.")
    if spec.aggregation == "ckks":
        notes.append("with CKKS, the coordinator and any one silo could together read each update.")
    for text in notes:
        note(f"Note: {text}")

    outputs.claim(folder)
    with locked(folder, wait=False), closing(Processes()) as processes, live_progress() as show:
        show("starting", 0, 0)
        everyone = parties.set_up(folder, spec, registrations, cap=cap, policy=policy)
        _require_a_class_to_remain(spec, [*targets, *erased_classes(spec, everyone.silos)])
        address = processes.start_coordinator(folder / "coordinator")
        processes.start_agents([silo.home.folder for silo in everyone.silos.values()], address)
        simulation = _Simulation(spec, folder, everyone, address, show)
        return asyncio.run(processes.watch_over(simulation.play(targets)))


@dataclass(frozen=True)
class _Simulation:
    spec: Spec
    folder: Path
    everyone: parties.Parties
    address: str
    show: ShowProgress

    async def play(self, targets: Collection[Target]) -> Verified:
        async with dial(self.address, self.everyone.operator) as channel:
            operator = Operator(channel)
            document = await operator.submit(self.spec, self.everyone.silos, self.spec.name)
            job = content_digest(document)
            new = [silo.approve(document, digest=job) for silo in self.everyone.silos.values()]
            if any(new):  # A new job trains on everyone. Once it has begun, requests do not wait.
                await self._announce()
                await self._follow(operator, job)
            async with operator.holding_erasures(job):
                if file_requests(self.spec, self.everyone.silos, targets):
                    outputs.destroy_model(self.folder)
                await self._announce()
            await self._follow(operator, job)
            model, export = await operator.download_model(job), await operator.export_audit()
        audit = verify(export)
        outputs.write_model(self.folder, model)
        outputs.write_audit(self.folder, export)
        for text in setbacks(Job.model_validate_json(document), audit):
            note(f"Note: {text}")
        return audit

    async def _announce(self) -> None:
        for name, silo in self.everyone.silos.items():
            try:
                await announce(silo.home, self.address)
            except grpc.aio.AioRpcError as error:
                raise RescindError(
                    f"{name} could not reach the coordinator: {error.details()}",
                    "Run the same command again to go on from where it stopped.",
                ) from None

    async def _follow(self, operator: Operator, job: str) -> None:
        async for progress in operator.follow(job):
            if progress.stage:
                self.show(progress.stage, progress.done, progress.total)


def _require_a_class_to_remain(spec: Spec, targets: Collection[Target]) -> None:
    if all(Class(name) in targets for name in spec.data.label.classes):
        raise InputError(
            "Erasing these classes would leave none.", "To be rid of the model, delete the --dir."
        )
