"""Drives one job through its life, unasked. Between things to do, it sleeps until woken."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import NoReturn

from sqlalchemy.exc import OperationalError

from rescind_coordinator.connections.refusals import failure
from rescind_coordinator.erasure import certificates, restriction, sealing, workflow
from rescind_coordinator.jobs import cancellation, recovery
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.jobs.control import HaltedError
from rescind_coordinator.storage.checkpoints import LostWeightsError
from rescind_coordinator.storage.engine import SupersededError
from rescind_coordinator.storage.tables import JobRow
from rescind_coordinator.training import fedavg
from rescind_core import clock
from rescind_core.errors import RescindError
from rescind_ledger.entries.coordinator import Steered
from rescind_proto import pb

_FIRST_RETRY_S, _LONGEST_RETRY_S = 15.0, 3600.0
_PASSING = (RescindError, OSError, OperationalError)
"""Stalls that are tried again unasked. Steering bounds what the tries can cost."""

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, job: JobContext) -> None:
        self.job = job
        self.idle = asyncio.Event()
        self._woken = asyncio.Event()
        self._holds = 0
        self._finished = False
        self.stalled: RescindError | None = None

    def wake(self) -> None:
        """Something changed that may give the job work, or end what stalled it."""
        self._finished, self.stalled = False, None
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
            if self.stalled:
                raise self.stalled
            if self._finished and not change.is_set():
                return
            await change.wait()

    async def run(self) -> NoReturn:
        error: Exception | None = None
        retry = _FIRST_RETRY_S
        while True:
            self._woken.clear()
            self.idle.clear()
            error = await self._try(after=error)
            self.idle.set()
            delay = retry if isinstance(error, _PASSING) else math.inf
            retry = min(2 * retry, _LONGEST_RETRY_S) if error else _FIRST_RETRY_S
            with suppress(OperationalError, SupersededError):
                # A request must end even if nobody mends what stalls its job, or ends its pause.
                if (error or self.job.control.paused) and (
                    left := self.job.seconds_to_deadline
                ) > 0:
                    delay = min(delay, left)
            await clock.wait(self._woken, delay)

    async def _try(self, *, after: Exception | None) -> Exception | None:
        job, finished, error = self.job, False, None
        try:
            self._forget_what_is_not_saved()
            if isinstance(after, OSError):  # Or each try would pay for a round that it cannot keep.
                await job.checkpoints.require_room(job.model.layout.size)
            finished = await self._advance_or_give_up()
        except HaltedError:
            if not job.stopping:
                self._woken.set()
        except Exception as raised:
            error = raised
            unknown = not isinstance(error, _PASSING)
            log.error("the job %s has stalled: %s", job.digest, error, exc_info=unknown)
            with suppress(OperationalError, SupersededError):
                self._forget_what_is_not_saved()
        if not self._woken.is_set():
            self._finished, self.stalled = finished, _explained(error) if error else None
            job.changed.ring()
        return error

    def _forget_what_is_not_saved(self) -> None:
        (self.job.row,) = self.job.store.rows(JobRow, digest=self.job.digest)

    async def _advance_or_give_up(self) -> bool:
        try:
            return await self._advance()
        except LostWeightsError:
            if self.job.seconds_to_deadline > 0:
                raise
        self._forget_what_is_not_saved()
        cancellation.give_up_lost_weights(self.job)
        return await self._advance()

    async def _advance(self) -> bool:
        """Do all that can be done now, and say whether that is everything."""
        job, roster = self.job, self.job.approved.roster
        if job.stopping:
            return False
        if recovery.unheard(job):
            await job.pool.wait_for_returns(roster)
        if not job.control.cancelled and recovery.is_disowned(job):
            job.store.save(Steered(job_digest=job.digest, action="cancel", by=None))
        if job.control.cancelled:
            await cancellation.cancel(job)
            job.report("")
            return True
        if error := recovery.objection(job):
            raise error
        if job.must_halt:
            job.report("paused", job.row.rounds, job.approved.plan.rounds)
            return False
        if (approvals := len(job.roster.approving())) < len(roster):
            job.report("waiting for approval", approvals, len(roster))
            return False
        if job.row.stage == "training":
            await fedavg.train(job)
        if job.row.stage == "evaluating":
            await fedavg.evaluate(job)
        await sealing.catch_up(job)
        while True:
            if _has_requests(job):
                if not self._may_begin():
                    return False
                await (workflow.erase if job.requests.owed() else restriction.catch_up)(job)
                continue
            # Before any further round, which may have to wait for long.
            behind = await sealing.catch_up(job)
            await certificates.deliver(job)
            if not _wants_rounds(job):
                break
            if self._woken.is_set() or not self._may_begin():
                return False
            await fedavg.train_further(job, unless=self._woken.is_set)
        if refusing := {silo: behind[silo] for silo in behind.keys() & job.pool.links.keys()}:
            raise failure("An erasure is sealed, but not at every silo", refusing)
        job.report("")
        return True

    def _may_begin(self) -> bool:
        """Say whether a run or a further round may begin now."""
        if self.job.must_halt or recovery.objection(self.job):
            raise HaltedError
        if self._holds:
            self.job.report("gathering erasure requests")
        return not self._holds


def _has_requests(job: JobContext) -> bool:
    return bool(job.requests.owed()) or restriction.is_behind(job)


def _wants_rounds(job: JobContext) -> bool:
    wanted = job.row.stage == "serving" and job.row.rounds < job.row.wanted_rounds
    return wanted and not job.control.paused


def _explained(error: Exception) -> RescindError:
    if isinstance(error, RescindError):
        return error
    if isinstance(error, OSError):
        return RescindError(
            f"The coordinator cannot use its folder: {error.strerror or error}.",
            "Free some space, or mend the disk. The job then goes on from where it stopped.",
        )
    return RescindError(
        f"The coordinator failed: {type(error).__name__}: {error}",
        "Its log has more. Resume the job or start it again, and it goes on from where it stopped.",
    )
