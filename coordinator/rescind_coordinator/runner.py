"""Drives one job through its life, unasked. Between things to do, it sleeps until woken."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import NoReturn

from rescind_coordinator import certificates, erasure, restriction, sealing, training
from rescind_coordinator.active_job import ActiveJob
from rescind_coordinator.conversation import failure
from rescind_coordinator.tables import JobRow
from rescind_crypto.errors import RescindError
from rescind_proto import pb

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, job: ActiveJob) -> None:
        self.job = job
        self._woken = asyncio.Event()
        self._holds = 0
        self._finished = False
        self._stalled: RescindError | None = None

    def wake(self) -> None:
        """Something changed that may give the job work, or end what stalled it."""
        self._finished, self._stalled = False, None
        self._woken.set()

    def hold_erasures(self) -> Callable[[], None]:
        """Let requests gather for one run, until the returned function is called."""

        def release() -> None:
            self._holds -= 1
            self.wake()

        self._holds += 1
        return release

    async def follow(self) -> AsyncIterator[pb.Progress]:
        """Report until the job has nothing left to do. If it stalls, raise the reason."""
        while True:
            change = self.job.changed.next_ring
            yield self.job.progress
            if self._stalled:
                raise self._stalled
            if self._finished and not change.is_set():
                return
            await change.wait()

    async def run(self) -> NoReturn:
        while True:
            self._woken.clear()
            finished, stalled = False, None
            try:
                finished = await self._advance()
            except Exception as error:
                log.exception("the job %s has stalled", self.job.digest)
                stalled = _explained(error)
                # What was changed and not saved does not count.
                (self.job.row,) = self.job.store.rows(JobRow, digest=self.job.digest)
            if not self._woken.is_set():
                self._finished, self._stalled = finished, stalled
                self.job.changed.ring()
            # A request must end even if the silos that stall it never mend.
            left = self.job.patience_left if stalled else math.inf
            with suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), left if 0 < left < math.inf else None)

    async def _advance(self) -> bool:
        """Do all that can be done now, and say whether that is everything."""
        job, roster = self.job, self.job.approved.roster
        if (approvals := len(job.statements.approvals(job.approved, job.digest))) < len(roster):
            job.report("waiting for approval", approvals, len(roster))
            return False
        if job.row.stage == "training":
            await training.train(job)
        if job.row.stage == "evaluating":
            await training.evaluate(job)
        await sealing.catch_up(job)
        while _has_requests(job) or _wants_rounds(job):
            if self._holds:
                job.report("gathering erasure requests")
                return False
            if job.owed():
                await erasure.erase(job)
            elif restriction.is_behind(job):
                await restriction.catch_up(job)
            else:
                await training.train_further(job, unless=lambda: _has_requests(job))
        behind = await sealing.catch_up(job)
        await certificates.deliver(job)
        if refusing := {
            silo: behind[silo] for silo in behind.keys() & job.switchboard.links.keys()
        }:
            raise failure("An erasure is sealed, but not at every silo", refusing)
        job.report("")
        return True


def _has_requests(job: ActiveJob) -> bool:
    return bool(job.owed()) or restriction.is_behind(job)


def _wants_rounds(job: ActiveJob) -> bool:
    return job.row.stage == "serving" and job.row.rounds < job.row.wanted_rounds


def _explained(error: Exception) -> RescindError:
    if isinstance(error, RescindError):
        return error
    return RescindError(
        f"The coordinator failed: {type(error).__name__}: {error}",
        "Its coordinator.log has more. Start it again, and the job goes on from where it stopped.",
    )
