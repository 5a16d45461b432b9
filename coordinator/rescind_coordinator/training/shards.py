"""Training a shard slice by slice, with the checkpoints from which it can be replayed.

Retraining a job without shards is the same, with one shard of one slice.
"""

import asyncio
from collections.abc import Collection

import numpy as np

from rescind_coordinator.aggregation.secure_sum import Shortfall
from rescind_coordinator.jobs.context import ActiveJob
from rescind_coordinator.storage.tables import ErasureRow, JobRow, ShardProgress
from rescind_coordinator.training.rounds import run_round
from rescind_proto import pb


async def fresh(job: ActiveJob, seed: bytes) -> list[ShardProgress]:
    progresses = []
    for shard in range(job.approved.plan.shards):
        weights = await asyncio.to_thread(job.first_weights, seed, shard)
        digest = await job.checkpoints.keep(job.member, weights)
        progresses.append(ShardProgress(round=0, weights=digest, openings=[digest]))
    return progresses


def rewound(job: ActiveJob, progress: ShardProgress, slice: int) -> ShardProgress:
    """Return the course as it stood before it took in this slice."""
    if progress["round"] <= (round := job.approved.sharding.first_round(slice)):
        return progress
    openings = progress["openings"][: slice + 1]
    return ShardProgress(round=round, weights=openings[-1], openings=openings)


async def train_shard(
    job: ActiveJob, owner: JobRow | ErasureRow, shards: Collection[int], query: pb.Task, stage: str
) -> Shortfall | None:
    """Take each of these shards to its last round. If one stops short of it, return why."""
    sharding, shortfall = job.approved.sharding, None
    for place, shard in enumerate(sorted(shards)):
        progress = owner.shards[shard]
        weights = await job.checkpoints.weights(job.member, progress["weights"])
        while progress["round"] < sharding.rounds:
            job.report(
                stage, place * sharding.rounds + progress["round"], len(shards) * sharding.rounds
            )
            query.model, query.shard, query.round = progress["weights"], shard, progress["round"]
            done = await run_round(job, query, weights, progress.get("state"))
            if isinstance(done, Shortfall):
                shortfall = shortfall or done
                break
            progress["weights"] = await job.checkpoints.keep(job.member, weights)
            progress["round"] += 1
            opens = sharding.opens_a_slice(progress["round"])
            progress["state"] = (
                None if opens or progress["round"] == sharding.rounds else done.state
            )
            if opens:
                progress["openings"].append(progress["weights"])
            owner.count(done.entry)
            job.store.save(owner, done.entry)
            await job.checkpoints.tidy()
    job.report(stage, len(shards) * sharding.rounds, len(shards) * sharding.rounds)
    return shortfall


async def assemble(job: ActiveJob, progresses: list[ShardProgress]) -> str | None:
    """Store the whole model. A shard without a round is dropped; with none left, return None."""
    if not any(progress["round"] for progress in progresses):
        return None
    dropped = np.zeros(job.member.size, np.float32)
    members = [
        await job.checkpoints.weights(job.member, c["weights"]) if c["round"] else dropped
        for c in progresses
    ]
    return await job.checkpoints.keep(job.network, np.concatenate(members))
