"""A simulation from start to end."""

from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rescind.api import blocking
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
from rescind_proto.channel import Credentials, dial
from rescind_silo.admin import amendments, inbox
from rescind_silo.client.rpc import announce
from rescind_silo.data.inspection import check_file, describe_file

T = TypeVar("T")


def run(
    spec: Spec,
    files: Mapping[str, Path],
    folder: Path,
    orders: Orders,
    options: ModelOptions = DEFAULT_OPTIONS,
    *,
    progress: bool = True,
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
    with (
        locked(folder, wait=False),
        closing(Processes()) as processes,
        live_progress(shown=progress) as show,
    ):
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
        with blocking.entered(_connected(address, everyone.operator)) as operator:
            people = _People(spec, everyone, administrators, operator, address, processes, show)
            return people.play(folder, orders, public)


@asynccontextmanager
async def _connected(address: str, credentials: Credentials) -> AsyncIterator[Operator]:
    async with dial(address, credentials) as channel:
        yield Operator(channel)


@dataclass(frozen=True)
class _People:
    """What the operator and the silos' administrators do, once the daemons run."""

    spec: Spec
    everyone: parties.Parties
    administrators: Administrators
    operator: Operator
    address: str
    processes: Processes
    show: ShowProgress

    def play(self, folder: Path, orders: Orders, public: NDArray[np.float32] | None) -> Verified:
        operator, wait, silos = self.operator, self._wait, self.everyone.silos
        document = wait(operator.submit(self.spec, self.everyone.founders, self.spec.name))
        job = content_digest(document)
        wait(operator.steer(job, "resume"))  # Retry a job that stalled in an earlier run.
        founders = (silos[name] for name in self.everyone.founders if name in silos)
        new = [silo.approve(document, digest=job) for silo in founders]
        # A new job trains on all its data before anything is erased. A resumed one erases at once.
        if any(new):
            self._announce()
            self._follow(job)
        if public is not None:
            wait(operator.supply_public_data(job, public))
        with (
            testing_the_old_models(self.everyone.state_dirs.values(), self.spec.name),
            blocking.entered(operator.holding_erasures(job)),
        ):
            if self.administrators.file(orders):
                outputs.destroy_model(folder)
            self._announce()
        if orders.train_to:
            try:
                wait(operator.train_further(job, orders.train_to))
            except InputError as error:  # Repeating an earlier command must still resume the rest.
                note(f"Note: --train-to changes nothing. {error.cause}")
        self._follow(job)
        if self.spec.refresh:
            self._refresh(job, orders)
        model, export = wait(operator.download_model(job)), wait(operator.export_audit())
        audit = verify(export)
        outputs.write_model(folder, model)
        outputs.write_audit(folder, export)
        for text in warnings_for(Job.model_validate_json(document), audit, orders):
            note(f"Note: {text}")
        for position, path in self.administrators.receipts(orders):
            note(f"The receipt for --erase number {position}: {path}")
        return audit

    def _refresh(self, job: str, orders: Orders) -> None:
        """Take in the new silos and refresh, if that is asked for. Say what came of it."""
        self._choose(job, orders)
        if orders.refresh and self._view(job).due:
            if self.everyone.joining:
                amendment = self._wait(self.operator.amend(job, self.everyone.joining))
                for silo in map(self.everyone.silos.__getitem__, amendment.members):
                    offer = self._wait(inbox.offer(silo.state_dir, job, self.address))
                    amendments.approve(silo, amendment, offer, digest=amendment.digest)
                self._announce()
            self._wait(self.operator.refresh(job))
            self._follow(job)
            self._choose(job, orders)
        for text in about_refreshes(self._view(job), asked=orders.refresh):
            note(f"Note: {text}")

    def _choose(self, job: str, orders: Orders) -> None:
        if worse := self._view(job).worse:
            kept = {"new": "It is taken all the same: see", "old": "The old one is kept, by"}
            note(f"Note: {worse} {kept[orders.if_worse]} --keep-old-if-worse.")
            self._wait(self.operator.choose_model(job, orders.if_worse))
            self._follow(job)

    def _view(self, job: str) -> RefreshView:
        jobs = self._wait(self.operator.look()).jobs
        return next(filter(None, (one.refresh for one in jobs if one.digest == job)))

    def _announce(self) -> None:
        for silo in self.everyone.silos.values():
            self._wait(announce(silo.state_dir, self.address))

    def _follow(self, job: str) -> None:
        for progress in blocking.each(self.operator.follow(job), self._wait):
            if progress.stage:
                self.show(progress.stage, progress.done, progress.total)

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return blocking.wait(self.processes.watch_over(work))
