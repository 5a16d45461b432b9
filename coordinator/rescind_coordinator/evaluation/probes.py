"""Scoring each of a job's models on the operator's probe rows. No silo takes part."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable

from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.jobs.model import JobModel
from rescind_core.errors import InputError
from rescind_core.quality import Decision, rounded
from rescind_learning.bundle.probes import Probe
from rescind_ledger.entries.measurements import Probed, ProbeScore, ProbeSupplied

_MOST_PROBES, _LONGEST_NAME = 20, 60
log = logging.getLogger(__name__)


async def supply(job: JobContext, name: str, stored: bytes, *, by: str) -> None:
    """Keep a probe's rows under a name. No rows remove it."""
    if stored:
        await asyncio.to_thread(Probe.parse, stored, job.approved.spec.data)
    known = job.log.measurements.probes
    if job.control.ending or not job.approved.spec.trains:
        raise InputError(f"The job {job.row.name!r} has no model to score.", "Name another job.")
    if not stored and name not in known:
        listed = f"It has {', '.join(known)}." if known else "It has none."
        raise InputError(f"The job {job.row.name!r} has no probe {name!r}.", listed)
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise InputError(
            f"{name!r} is no name for a probe.",
            f"Give --name, of up to {_LONGEST_NAME} characters.",
        )
    if len({*known, name}) > _MOST_PROBES:
        raise InputError(f"A job can have {_MOST_PROBES} probes.", "Drop one with --remove.")
    digest = job.model.probes.put(stored) if stored else None
    job.store.save(ProbeSupplied(job_digest=job.digest, name=name, digest=digest, by=by))
    job.model.probes.keep_only(job.log.measurements.probes.values())


async def score(
    job: JobContext, model: str | None, load: Callable[[], Awaitable[bytes]] | None = None
) -> None:
    """Score weights on each probe that they have no score for. `load` is for ones not stored."""
    measured = job.log.measurements
    done = {(one.name, one.digest) for one in measured.scores_of(model)}
    if model is None or not (due := [one for one in measured.probes.items() if one not in done]):
        return
    try:
        weights = await (load() if load else job.checkpoints.load(model))
        scores = await asyncio.to_thread(_scores, job.model, weights, measured.decision, due)
    except Exception:  # A probe must never hold up an erasure.
        log.exception("the model of %s could not be scored on its probes", job.row.name)
        return
    if scores:
        job.store.save(Probed(job_digest=job.digest, model=model, scores=tuple(scores)))


def _scores(
    model: JobModel, weights: bytes, decision: Decision | None, due: list[tuple[str, str]]
) -> list[ProbeScore]:
    bundle, scores = model.bundle(weights, decision), []
    for name, digest in due:
        probe = Probe.parse(model.probes.get(digest) or b"", bundle.data)
        if math.isfinite(value := probe.score(bundle)):
            scores.append(
                ProbeScore(
                    name=name,
                    digest=digest,
                    rows=len(probe.inputs),
                    what=probe.meaning(bundle.data),
                    value=rounded(value),
                )
            )
    return scores
