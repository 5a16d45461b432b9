"""The coordinator's state while it runs. It knows no gRPC and no HTTP."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress

from sqlalchemy.exc import OperationalError

from rescind_coordinator.connections.connection import Connection
from rescind_coordinator.connections.pool import ConnectionPool, Timeouts
from rescind_coordinator.erasure import sealing
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.jobs.recovery import close_lost_jobs
from rescind_coordinator.replicas.budgets import Budgets
from rescind_coordinator.replicas.index import Statements
from rescind_coordinator.replicas.ledgers import Ledgers
from rescind_coordinator.runner import Runner
from rescind_coordinator.storage.state_dir import StateDir
from rescind_coordinator.storage.tables import JobRow, SiloRow
from rescind_coordinator.storage.uptime import Uptime
from rescind_core import clock
from rescind_core.errors import InputError, RescindError
from rescind_proto import pb


class Coordinator:
    def __init__(self, state_dir: StateDir, timeouts: Timeouts, address: str) -> None:
        self.state_dir = state_dir
        self.address = address
        """As silos dial it."""
        self.statements = Statements(state_dir.store)
        self.uptime = Uptime(state_dir.folder, at_least=self.statements.latest_uptime)
        self.ledgers = Ledgers(state_dir, self.statements, self.uptime)
        self.budgets = Budgets(state_dir, self.ledgers)
        self.pool = ConnectionPool(timeouts)
        self.runners: dict[str, Runner] = {}
        self.other_versions: dict[str, str] = {}
        """By silo: how its version differs, if its latest call was turned away for that."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._spawn(self.uptime.keep())
        for row in state_dir.store.rows(JobRow):
            self.start(row)

    def start(self, row: JobRow) -> None:
        job = JobContext(
            row,
            self.state_dir,
            self.statements,
            self.ledgers,
            self.pool,
            self.uptime,
            sealing.catch_up,
        )
        self.runners[row.digest] = Runner(job)
        self._spawn(self.runners[row.digest].run())

    async def drain(self, seconds: float) -> None:
        """Let the sum under way end, as its charges are already paid, and begin no other."""
        for runner in self.runners.values():
            runner.job.stopping = True
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for runner in list(self.runners.values()):
                    await runner.idle.wait()

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def hang_up(self) -> None:
        """Note who leaves now, as their calls may end only after the store is closed."""
        for silo, link in list(self.pool.links.items()):
            self.disconnect(silo, link)

    def runner(self, job: str) -> Runner:
        """Find a job by its digest or its name."""
        named = (runner for runner in self.runners.values() if runner.job.row.name == job)
        if found := self.runners.get(job) or next(named, None):
            return found
        raise InputError(f"No job has the name or digest {job!r}.", "Check it, or submit the job.")

    def take_lines(self, silo: str, lines: pb.Lines) -> None:
        if self.ledgers.extend(silo, lines):
            self.wake_jobs_of(silo)

    def connect(self, silo: str, *, frozen: bool) -> Connection:
        """Unless it is frozen, the silo has just brought the copy of its ledger up to date."""
        link = Connection(lambda lines: self.take_lines(silo, lines))
        link.frozen = frozen
        self._note_seen(silo, link)
        self.pool.connect(silo, link)
        self.wake_jobs_of(silo)
        self._spawn(close_lost_jobs(silo, self.state_dir.store, self.statements, self.pool))
        return link

    def disconnect(self, silo: str, link: Connection) -> None:
        if self.pool.links.get(silo) is link:
            with suppress(RescindError, OperationalError):
                self._note_seen(silo, link)
        self.pool.disconnect(silo, link)

    def deliver_again(self, silo: str) -> None:
        """Send a silo its certificates anew, as it has lost some of its state."""
        runs = [run for run in self.state_dir.store.runs() if silo in run.seals.receipts]
        for run in runs:
            run.seals.receipts = [other for other in run.seals.receipts if other != silo]
        self.state_dir.store.save(*runs)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def _note_seen(self, silo: str, link: Connection) -> None:
        if link.frozen:
            return
        (row,) = self.state_dir.store.rows(SiloRow, name=silo)
        row.last_seen = clock.time()
        self.state_dir.store.save(row)

    def wake_jobs_of(self, silo: str) -> None:
        for runner in self.runners.values():
            if silo in runner.job.approved.roster:
                runner.wake()
