"""The one primitive: each silo computes a vector, and the coordinator learns only the total."""

import logging
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rescind_coordinator import sealing
from rescind_coordinator.active_job import ActiveJob
from rescind_coordinator.conversation import Conversation, failure
from rescind_coordinator.schemes.encrypted import encrypted_sum
from rescind_coordinator.schemes.exchange import Exchange
from rescind_coordinator.schemes.masked import masked_sum
from rescind_crypto.errors import ProtocolError
from rescind_crypto.fixed_point import FixedPoint, Words
from rescind_crypto.mechanism import Purpose
from rescind_learning.job import task_digest
from rescind_learning.network import Weights
from rescind_ledger.coordinator_entries import Summed
from rescind_proto import pb

_SCHEMES = {"masking": masked_sum, "ckks": encrypted_sum}
_ATTEMPTS = 3

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Total:
    words: Words
    grid: FixedPoint
    share: float
    """The survivors' part of all the persons, by the released sizes."""
    noise: float
    """The noise multiplier of the whole sum."""
    entry: Summed
    """To be logged together with what the total is used for."""

    @property
    def vector(self) -> NDArray[np.float64]:
        return self.grid.decode(self.words)

    def move(self, weights: Weights) -> None:
        """Add FedAvg's update. Silos weight their parts for a full roster; some may be missing."""
        self.grid.add_decoded(self.words, to=weights, factor=1 / self.share)


async def secure_sum(
    job: ActiveJob, query: pb.Task, length: int, *, optional: bool = False
) -> Total | None:
    """Return None if too few silos have budget left.

    An `optional` sum also gives None where another would wait for silos, or stall the job.
    """
    purpose, approved = Purpose(str(query.WhichOneof("query"))), job.approved
    if purpose not in approved.plan.allowances:
        return None
    suspects: set[str] = set()
    for _ in range(_ATTEMPTS):
        await job.gather(at_least=0 if optional else approved.threshold)
        behind = await sealing.catch_up(job)
        async with job.switchboard.converse(approved.roster, job.digest) as silos:
            silos.dropped |= behind | job.barred
            if len(approved.roster.keys() - silos.dropped.keys() - suspects) >= approved.threshold:
                silos.drop(
                    dict.fromkeys(suspects, "accused another in an attempt that then failed")
                )
            try:
                return await _attempt(job, silos, job.attempt(query), purpose, length)
            except ProtocolError as error:
                log.warning("a sum for %s failed: %s", purpose, error)
                stall = failure(f"The sum for {purpose} failed, as {error}", silos.dropped)
        job.barred |= silos.barred
        suspects = silos.suspects
        spent = [silo for silo, code in silos.refusals.items() if code == pb.BUDGET_SPENT]
        if len(approved.roster) - len(spent) < approved.threshold:
            return None
    if optional:
        return None
    raise stall


async def _attempt(
    job: ActiveJob, silos: Conversation, task: pb.Task, purpose: Purpose, length: int
) -> Total:
    digest = task_digest(job.digest, task.SerializeToString(deterministic=True))
    exchange = Exchange(
        silos=silos,
        task=task,
        terms=job.approved.terms(digest, length),
        witness=job.store.witness,
    )
    words = await _SCHEMES[job.approved.spec.aggregation](exchange)

    survivors = exchange.charges.keys()
    up, down = silos.traffic(survivors)
    sizes = job.sizes
    return Total(
        words=words,
        grid=job.approved.grid(purpose, task.total_size),
        share=sum(sizes[silo] for silo in survivors) / task.total_size,
        noise=job.approved.mechanism(purpose).noise_multiplier * math.sqrt(len(survivors)),
        entry=Summed(
            job_digest=job.digest,
            purpose=purpose,
            task=digest.hex(),
            charges=exchange.charges,
            upload_bytes=up,
            download_bytes=down,
        ),
    )
