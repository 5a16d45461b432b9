"""The one primitive: each silo computes a vector, and the coordinator learns only the total."""

import asyncio
import logging
import math
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rescind_coordinator.aggregation import central_noise
from rescind_coordinator.aggregation.exchange import Exchange
from rescind_coordinator.aggregation.schemes import AGGREGATORS
from rescind_coordinator.connections.session import Session, failure
from rescind_coordinator.erasure import runs, sealing
from rescind_coordinator.jobs import lineage
from rescind_coordinator.jobs.context import ActiveJob
from rescind_core.errors import ProtocolError, RescindError
from rescind_core.kinds.methods import Loss
from rescind_core.kinds.tasks import TASKS, Purpose
from rescind_crypto.fixed_point import EncodedVector, FixedPoint
from rescind_learning.job.job import Job, task_digest
from rescind_learning.job.task_params import TaskParams
from rescind_learning.models.layout import Weights
from rescind_ledger.entries.coordinator import Failed, Summed
from rescind_ledger.entries.head import Head
from rescind_ledger.entries.silo import SliceCheckpoint
from rescind_ledger.verify.log_checks import pays_for
from rescind_proto import pb

_ATTEMPTS = 3
_FINAL = {pb.BUDGET_SPENT, pb.NO_RUNNING_TOTAL, pb.UNKNOWN_START, pb.WITHDRAWN}
"""Refusals that no waiting would end."""

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Total:
    words: EncodedVector
    grid: FixedPoint
    noise: float
    """The noise multiplier of the whole sum."""
    entry: Summed
    """To be logged together with what the total is used for."""

    @property
    def vector(self) -> NDArray[np.float64]:
        return self.grid.decode(self.words)

    def move(self, weights: Weights) -> None:
        """Add FedAvg's update."""
        self.grid.add_decoded(self.words, to=weights, factor=self.entry.weight or 0)


@dataclass(frozen=True)
class Shortfall:
    """Why a sum did not come about."""

    reason: str
    final: bool = False
    """No waiting or mending would help."""
    stall: RescindError | None = None
    """What went wrong in the last attempt, with its remedy."""


_WITHOUT_A_HOLDER = Shortfall("A silo with rows to forget is not in the sum.")


async def secure_sum(
    job: ActiveJob,
    query: pb.Task,
    length: int,
    *,
    optional: bool = False,
    holders: frozenset[str] = frozenset(),
) -> Total | None:
    """Return None if too few silos are left that could ever answer: for lack of budget, say.

    An `optional` sum also gives None where another would wait for silos, or stall the job. So does
    every sum once an erasure is overdue. `holders` have the rows to forget, and must all be in it.
    """
    total = await sum_or_shortfall(job, query, length, optional=optional, holders=holders)
    return total if isinstance(total, Total) else None


async def sum_or_shortfall(
    job: ActiveJob,
    query: pb.Task,
    length: int,
    *,
    optional: bool = False,
    holders: frozenset[str] = frozenset(),
) -> Total | Shortfall:
    """Do as `secure_sum` does, and give the reason in place of None."""
    purpose = purpose_of(query)
    if purpose not in (*job.approved.plan.allowances, Purpose.SUBTRACTION):
        return Shortfall(f"The job has no budget for {purpose}.", final=True)
    suspects: set[str] = set()
    failed: set[str] = set()
    spent: dict[str, str] = {}
    for _ in range(_ATTEMPTS):
        current = everyone = await _gather(job, purpose, holders, optional=optional)
        if (left := len(current.roster)) < (needed := current.quorum(purpose)):
            return Shortfall(
                f"A sum needs {needed} silos, and the job has {left} left.", final=True
            )
        if not holders <= job.pool.links.keys():
            return _WITHOUT_A_HOLDER
        if purpose is Purpose.TRAINING and job.steering.paused:
            return Shortfall("It was paused.")
        out = await sealing.catch_up(job) | job.steering.barred
        if not TASKS[purpose].for_erasure:
            withdrawn = dict.fromkeys(job.withdrawn_silos(), "has withdrawn from the job")
            spent, out = spent | withdrawn, out | withdrawn
        if purpose is Purpose.TRAINING:
            query.sample[:] = _sample(job, current, unfit={*out, *suspects, *failed})
            current = current.among(query.sample)
        quorum = current.quorum(purpose)
        async with job.pool.converse(current.roster, job.digest) as silos:
            silos.dropped |= {silo: why for silo, why in out.items() if silo in current.roster}
            if len(current.roster.keys() - silos.dropped.keys() - suspects) >= quorum:
                silos.drop(dict.fromkeys(suspects, "accused another in an attempt that failed"))
            job.departed = holders
            try:
                total = await _attempt(
                    job, silos, job.attempt(query, departed=holders), length, holders
                )
                _record_failure(job, purpose, silos.late)
                return total if holders <= total.entry.charges.keys() else _WITHOUT_A_HOLDER
            except ProtocolError as error:
                log.warning("a sum for %s failed: %s", purpose, error)
                stall = failure(f"The sum for {purpose} failed, as {error}", silos.dropped)
            finally:
                job.departed = frozenset()
        # Where nobody can be named, all are, so that the job stops before its budget is gone.
        costly = silos.paying & silos.dropped.keys() or silos.paying
        _record_failure(job, purpose, costly | silos.late, spoiled_by=silos.barred)
        suspects = silos.suspects
        final = _FINAL | ({pb.OUT_OF_RANGE} if purpose is Purpose.SUBTRACTION else set())
        spent |= {s: silos.dropped[s] for s, code in silos.refusals.items() if code in final}
        if len(everyone.roster.keys() - spent.keys()) < quorum:
            return Shortfall(f"Too few silos can go on: {_listed(spent)}.", final=True)
        failed |= silos.dropped.keys()
        query.ClearField("control")  # A failed attempt has replaced some silos' controls.
    if optional or job.patience_left <= 0:
        return Shortfall(f"Too few silos answered: {_listed(silos.dropped)}.", stall=stall)
    raise stall


def _listed(reasons: Mapping[str, str]) -> str:
    listed = [f"{silo} {reason}" for silo, reason in sorted(reasons.items())]
    return "; ".join(listed[:4]) + (f"; and {len(listed) - 4} more" if len(listed) > 4 else "")


def _record_failure(
    job: ActiveJob, purpose: Purpose, dropped: Collection[str], spoiled_by: Collection[str] = ()
) -> None:
    if dropped:
        silos = {"dropped": tuple(sorted(dropped)), "spoiled_by": tuple(spoiled_by)}
        job.store.save(Failed(job_digest=job.digest, purpose=purpose, **silos))


def purpose_of(query: pb.Task) -> Purpose:
    return Purpose(str(query.WhichOneof("query")))


def _sample(job: ActiveJob, current: Job, unfit: Collection[str]) -> list[str]:
    """Draw a round's silos, from those that can answer first. An empty list means all."""
    if current.sample_size == len(current.roster):
        return []
    drawn = secrets.SystemRandom().sample(list(current.roster), len(current.roster))
    drawn.sort(key=lambda silo: silo in unfit or silo not in job.pool.links)
    return sorted(drawn[: current.sample_size])


async def _gather(
    job: ActiveJob, purpose: Purpose, departed: frozenset[str], *, optional: bool
) -> Job:
    """Wait for enough silos, of a roster that a departure may change meanwhile."""
    while True:
        current = job.current(departed=departed)
        samples = purpose is Purpose.TRAINING and current.sample_size < len(current.roster)
        quorum = current.sample_threshold if samples else current.quorum(purpose)
        at_least = min(quorum, len(current.roster))
        await job.gather(
            at_least=0 if optional or len(current.roster) < 2 else at_least, departed=departed
        )
        if job.current(departed=departed).roster == current.roster:
            return current


async def _attempt(
    job: ActiveJob, silos: Session, task: pb.Task, length: int, holders: frozenset[str]
) -> Total:
    digest = task_digest(job.digest, task.SerializeToString(deterministic=True))
    purpose, loss = purpose_of(task), Loss(task.loss or Loss.RETAIN)
    query = getattr(task, purpose)
    secondary = getattr(query, "secondary", False)
    params = TaskParams(
        job=job.current(departed=holders).among(task.sample),
        purpose=purpose,
        total_size=task.total_size,
        loss=loss,
        shard=task.shard,
        round=task.round,
        secondary=secondary,
    )
    if len(params.job.roster) < 2:
        raise ProtocolError("a departure has left too few silos")
    if params.is_update:
        params.share(length)  # Where the grid is too coarse, this says so, and a silo could not.
    silos.drop(dict.fromkeys(silos.present - params.job.roster.keys(), "has left the job"))

    run = runs.as_charged(job, query, loss) if isinstance(query, pb.Erasure) else None
    opening = None
    if (slice := params.opened_slice(for_requests=run is not None)) is not None:
        opening = SliceCheckpoint(shard=task.shard, slice=slice, weights=task.model)

    def check_charge(silo: str, head: Head) -> None:
        """Or one silo could make every export fail to verify."""
        charge = job.ledgers.entry(silo, head)
        named = getattr(charge, "run", None), getattr(charge, "opening", None)
        if not pays_for(charge, job.digest, purpose, digest.hex()) or named != (run, opening):
            raise ProtocolError("the charge is not for this sum")

    exchange = Exchange(
        silos=silos,
        task=task,
        terms=params.job.terms(digest, purpose, length),
        check_charge=check_charge,
        applied=lineage.last_applied(job),
    )
    words = await AGGREGATORS[job.approved.spec.aggregation].sum(exchange)

    survivors, sizes = exchange.charges.keys(), job.sizes
    if params.is_update and params.mechanism.noise_mode == "central":
        words = await asyncio.to_thread(central_noise.noised, words, params, sizes)
    # Silos weight their parts for a full roster, but some may be missing, or have nothing to add.
    adding = (loss is Loss.FEDQUIT and survivors & holders) or survivors
    up, down = silos.traffic(survivors)
    noise = 0.0 if purpose is Purpose.SUBTRACTION else params.mechanism.noise_multiplier
    return Total(
        words=words,
        grid=params.grid,
        noise=noise * math.sqrt(len(survivors)),
        entry=Summed(
            job_digest=job.digest,
            purpose=purpose,
            task=digest.hex(),
            charges=exchange.charges,
            upload_bytes=up,
            download_bytes=down,
            run=run.seed if run else None,
            secondary=secondary,
            weight=task.total_size / sum(sizes[s] for s in adding) if params.is_update else None,
        ),
    )
