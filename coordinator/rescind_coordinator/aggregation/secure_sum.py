"""A secure sum with its retries: each silo computes a vector, and only the total is revealed."""

import logging
import secrets
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from rescind_coordinator.aggregation.attempt import (
    NO_HOLDERS,
    Holders,
    Total,
    attempt_sum,
    new_task,
    purpose_of,
)
from rescind_coordinator.connections.refusals import explained, failure
from rescind_coordinator.jobs.context import JobContext
from rescind_core.errors import ProtocolError, RescindError
from rescind_core.kinds.tasks import TASKS, Purpose
from rescind_learning.job.job import Job
from rescind_ledger.entries.coordinator import Failed
from rescind_proto import pb

_ATTEMPTS = 3
_FINAL = {pb.BUDGET_SPENT, pb.NO_RUNNING_TOTAL, pb.UNKNOWN_START, pb.WITHDRAWN}
"""Refusals that no waiting would end."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shortfall:
    """Why a sum could not be computed."""

    reason: str
    final: bool = False
    """Whether it is permanent, so that neither waiting nor a retry would help."""
    stall: RescindError | None = None
    """What went wrong in the last attempt, with its remedy."""


_WITHOUT_A_HOLDER = Shortfall("A silo with rows to forget is not in the sum.")


async def secure_sum(
    job: JobContext,
    query: pb.Task,
    length: int,
    *,
    optional: bool = False,
    holders: Holders = NO_HOLDERS,
    before_a_retry: Callable[[pb.Task], None] = lambda query: None,
) -> Total | Shortfall:
    """Return the total of the silos' answers to a query, or why too few of them can ever answer.

    If silos are only absent or failing, it waits for them, or raises what stalls the job. An
    `optional` sum returns a shortfall then too, and so does every sum once an erasure is overdue.
    """
    purpose = purpose_of(query)
    if purpose not in (*job.approved.plan.allowances, Purpose.SUBTRACTION):
        return Shortfall(f"The job has no budget for {purpose}.", final=True)
    suspects: set[str] = set()
    failed: set[str] = set()
    spent: dict[str, str] = {}
    for _ in range(_ATTEMPTS):
        current = everyone = await _gather(job, purpose, holders.silos, optional=optional)
        if (left := len(current.roster)) < (needed := current.quorum(purpose)):
            return Shortfall(
                f"A sum needs {needed} silos, and the job has {left} left.", final=True
            )
        if not holders.silos <= job.pool.connections.keys():
            return _WITHOUT_A_HOLDER
        if purpose is Purpose.TRAINING and job.control.paused and not query.training.seed:
            return Shortfall("It was paused.")
        out = await job.catch_up_silos() | job.control.barred
        if purpose is not Purpose.SUBTRACTION:
            late = current.roster.keys() - job.roster.sizes_for(purpose).keys()
            out = dict.fromkeys(late, "has not begun the job's latest training") | out
            spent |= dict.fromkeys(
                late & job.roster.exhausted(), "has no person with a training left"
            )
        if not (TASKS[purpose].for_erasure and getattr(query, purpose).requests):
            withdrawn = dict.fromkeys(job.roster.closed("withdrawn"), "has withdrawn from the job")
            spent, out = spent | withdrawn, out | withdrawn
        if purpose is Purpose.TRAINING:
            query.sample[:] = _sample(job, current, unfit={*out, *suspects, *failed})
            current = current.among(query.sample)
        quorum = current.quorum(purpose)
        async with job.pool.open_session(current.roster, job.digest) as silos:
            silos.dropped |= {silo: why for silo, why in out.items() if silo in current.roster}
            if len(current.roster.keys() - silos.dropped.keys() - suspects) >= quorum:
                silos.drop(dict.fromkeys(suspects, "accused another in an attempt that failed"))
            job.returning = holders.silos
            try:
                total = await attempt_sum(
                    job, silos, new_task(job, query, including=holders.silos), length, holders
                )
                _record_failure(job, purpose, silos.late)
                return total if holders.silos <= total.entry.charges.keys() else _WITHOUT_A_HOLDER
            except ProtocolError as error:
                log.warning("a sum for %s failed: %s", purpose, error)
                stall = failure(f"The sum for {purpose} failed, as {error}", silos.dropped)
            finally:
                job.returning = frozenset()
        # If no silo can be blamed, blame all, so that the job stops before its budget is gone.
        costly = silos.paying & silos.dropped.keys() or silos.paying
        _record_failure(job, purpose, costly | silos.late, spoiled_by=silos.barred)
        suspects = silos.suspects
        final = _FINAL | ({pb.OUT_OF_RANGE} if purpose is Purpose.SUBTRACTION else set())
        spent |= {s: silos.dropped[s] for s, code in silos.refusals.items() if code in final}
        if len(everyone.roster.keys() - spent.keys()) < quorum:
            return Shortfall(f"Too few silos can go on. {_listed(spent)}", final=True)
        failed |= silos.dropped.keys()
        before_a_retry(query)
    if optional or job.seconds_to_deadline <= 0:
        return Shortfall(f"Too few silos answered. {_listed(silos.dropped)}", stall=stall)
    raise stall


def _listed(reasons: Mapping[str, str]) -> str:
    return " ".join(explained(reasons))


def _record_failure(
    job: JobContext, purpose: Purpose, dropped: Collection[str], spoiled_by: Collection[str] = ()
) -> None:
    if dropped:
        silos = {"dropped": tuple(sorted(dropped)), "spoiled_by": tuple(spoiled_by)}
        job.store.save(Failed(job_digest=job.digest, purpose=purpose, **silos))


def _sample(job: JobContext, current: Job, unfit: Collection[str]) -> list[str]:
    """Draw a round's silos, from those that can answer first. An empty list means all."""
    if current.sample_size == len(current.roster):
        return []
    drawn = secrets.SystemRandom().sample(list(current.roster), len(current.roster))
    drawn.sort(key=lambda silo: silo in unfit or silo not in job.pool.connections)
    return sorted(drawn[: current.sample_size])


async def _gather(
    job: JobContext, purpose: Purpose, departed: frozenset[str], *, optional: bool
) -> Job:
    """Wait for enough silos, and return the job's roster, which a departure may have changed."""
    while True:
        current = job.roster.current(including=departed)
        samples = purpose is Purpose.TRAINING and current.sample_size < len(current.roster)
        quorum = current.sample_threshold if samples else current.quorum(purpose)
        at_least = min(quorum, len(current.roster))
        await job.gather(
            at_least=0 if optional or len(current.roster) < 2 else at_least, including=departed
        )
        if job.roster.current(including=departed).roster == current.roster:
            return current
