"""A simulation from start to end."""

import asyncio
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rescind.old_models import testing_the_old_models
from rescind.output.terminal import ShowProgress, live_progress, note
from rescind.simulation import checks, outputs, parties
from rescind.simulation.erasures import Administrators
from rescind.simulation.model_options import DEFAULT_OPTIONS, ModelOptions
from rescind.simulation.processes import Processes
from rescind.simulation.warnings import about_refreshes, warnings_for
from rescind.targets import Orders, Silo
from rescind_coordinator.planning import planner
from rescind_coordinator.planning.requirements import choose_threshold, make_model_files
from rescind_coordinator.rpc.client import Operator
from rescind_coordinator.status.views import RefreshView
from rescind_core.errors import InputError
from rescind_core.locks import locked
from rescind_crypto.hashing import content_digest
from rescind_learning.data.public_inputs import read_inputs
from rescind_learning.job.job import Job
from rescind_learning.models.devices import require_device
from rescind_learning.spec.job_file import Spec
from rescind_ledger.export.layout import require_silo_names
from rescind_ledger.verify.verifier import Verified, verify
from rescind_proto.channel import dial
from rescind_silo.admin import amendments, inbox
from rescind_silo.client.rpc import announce
from rescind_silo.data.inspection import check_file, describe_file


def run(
    spec: Spec,
    files: Mapping[str, Path],
    folder: Path,
    orders: Orders,
    options: ModelOptions = DEFAULT_OPTIONS,
) -> Verified:
    """Train or resume the job, carry out the new requests, and return the verified export."""
    require_silo_names(files)
    require_device(options.device)
    cap = planner.bound_of(spec)
    checks.require_orders_to_fit(spec, orders, files)
    registrations = {silo: describe_file(path, spec.data) for silo, path in files.items()}
    # A silo that exists checks its own file, since it alone knows whose rows are suppressed.
    resumed = [silo for silo in files if (folder / "silos" / silo).exists()]
    unseen = (file for silo, file in registrations.items() if silo not in resumed)
    notes = [text for file in unseen for text in check_file(file, spec.data)]
    public = None
    if orders.public_data:
        public, tolerated = read_inputs(spec.data, orders.public_data)
        notes += tolerated
    if not (folder / "coordinator").exists():  # A stored job is not planned again.
        planner.plan(spec, options.code)
        choose_threshold(spec, len(files))
        make_model_files(spec, options.code, options.pretrained)
        checks.require_known_silos(orders, files)
    for text in notes:
        note(f"Note: {text}")

    outputs.claim(folder)
    with locked(folder, wait=False), closing(Processes()) as processes, live_progress() as show:
        show("starting", 0, 0)
        everyone = parties.set_up(
            folder,
            spec,
            registrations,
            cap=cap,
            leaving=orders.leavers,
            may_join=orders.refresh,
            options=options,
        )
        checks.require_known_silos(
            orders, [s for s in everyone.roster if s not in everyone.joining]
        )
        administrators = Administrators(spec, everyone.silos, everyone.joining)
        for silo in resumed:
            administrators.check_extract(silo, accept=silo in orders.accept_extracts)
        administrators.require_possible(orders)
        leavers = orders.leavers | {t.name for t in administrators.erased() if isinstance(t, Silo)}
        risks = checks.risks_for(
            spec,
            orders,
            threshold=choose_threshold(spec, len(everyone.founders)),
            remaining=len(files.keys() - leavers),
        )
        everyone.allow(risks)
        for text in checks.warnings(spec, risks):
            note(f"Note: {text}")

        gone = frozenset(everyone.roster) - everyone.state_dirs.keys()
        address = processes.start_coordinator(folder / "coordinator", gone)
        processes.start_agents(
            [state_dir.folder for state_dir in everyone.state_dirs.values()],
            address,
            options.processes,
        )
        simulation = _Simulation(spec, folder, everyone, administrators, address, show)
        return asyncio.run(processes.watch_over(simulation.play(orders, public)))


@dataclass(frozen=True)
class _Simulation:
    spec: Spec
    folder: Path
    everyone: parties.Parties
    administrators: Administrators
    address: str
    show: ShowProgress

    async def play(self, orders: Orders, public: NDArray[np.float32] | None) -> Verified:
        async with dial(self.address, self.everyone.operator) as channel:
            operator = Operator(channel)
            document = await operator.submit(self.spec, self.everyone.founders, self.spec.name)
            job = content_digest(document)
            await operator.steer(job, "resume")  # Retry a job that stalled in an earlier run.
            silos = self.everyone.silos
            founders = (silos[name] for name in self.everyone.founders if name in silos)
            new = [silo.approve(document, digest=job) for silo in founders]
            # A new job trains on all its data before anything is erased. A resumed one erases at
            # once.
            if any(new):
                await self._announce()
                await self._follow(operator, job)
            if public is not None:
                await operator.supply_public_data(job, public)
            with testing_the_old_models(self.everyone.state_dirs.values(), self.spec.name):
                async with operator.holding_erasures(job):
                    if self.administrators.file(orders):
                        outputs.destroy_model(self.folder)
                    await self._announce()
            if orders.train_to:
                try:
                    await operator.train_further(job, orders.train_to)
                # Repeating an earlier command must still resume the rest.
                except InputError as error:
                    note(f"Note: --train-to changes nothing. {error.cause}")
            await self._follow(operator, job)
            if self.spec.refresh:
                await self._refresh(operator, job, orders)
            model, export = await operator.download_model(job), await operator.export_audit()
        audit = verify(export)
        outputs.write_model(self.folder, model)
        outputs.write_audit(self.folder, export)
        for text in warnings_for(Job.model_validate_json(document), audit, orders):
            note(f"Note: {text}")
        for position, path in self.administrators.receipts(orders):
            note(f"The receipt for --erase number {position}: {path}")
        return audit

    async def _refresh(self, operator: Operator, job: str, orders: Orders) -> None:
        """Take in the new silos and refresh, if that is asked for. Say what came of it."""
        await self._choose(operator, job, orders)
        if orders.refresh and (await self._view(operator, job)).due:
            if self.everyone.joining:
                amendment = await operator.amend(job, self.everyone.joining)
                for silo in map(self.everyone.silos.__getitem__, amendment.members):
                    offer = await inbox.offer(silo.state_dir, job, self.address)
                    amendments.approve(silo, amendment, offer, digest=amendment.digest)
                await self._announce()
            await operator.refresh(job)
            await self._follow(operator, job)
            await self._choose(operator, job, orders)
        for text in about_refreshes(await self._view(operator, job), asked=orders.refresh):
            note(f"Note: {text}")

    async def _choose(self, operator: Operator, job: str, orders: Orders) -> None:
        if worse := (await self._view(operator, job)).worse:
            kept = {"new": "It is taken all the same: see", "old": "The old one is kept, by"}
            note(f"Note: {worse} {kept[orders.if_worse]} --keep-old-if-worse.")
            await operator.choose_model(job, orders.if_worse)
            await self._follow(operator, job)

    async def _view(self, operator: Operator, job: str) -> RefreshView:
        views = (one.refresh for one in (await operator.look()).jobs if one.digest == job)
        return next(filter(None, views))

    async def _announce(self) -> None:
        for silo in self.everyone.silos.values():
            await announce(silo.state_dir, self.address)

    async def _follow(self, operator: Operator, job: str) -> None:
        async for progress in operator.follow(job):
            if progress.stage:
                self.show(progress.stage, progress.done, progress.total)
