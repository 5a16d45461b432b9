"""Training a shard slice by slice, with the checkpoints from which it can be replayed.

Retraining a job without shards is the same, with one shard of one slice.
"""

import asyncio
from collections.abc import Collection

import numpy as np

from rescind_coordinator.aggregation.secure_sum import Shortfall
from rescind_coordinator.jobs.context import ActiveJob
from rescind_coordinator.storage.tables import Course, ErasureRow, JobRow
from rescind_coordinator.training.rounds import run_round
from rescind_proto import pb


async def fresh(job: ActiveJob, seed: bytes) -> list[Course]:
    courses = []
    for shard in range(job.approved.plan.shards):
        weights = await asyncio.to_thread(job.first_weights, seed, shard)
        digest = await job.shelf.keep(job.member, weights)
        courses.append(Course(round=0, weights=digest, openings=[digest]))
    return courses


def rewound(job: ActiveJob, course: Course, slice: int) -> Course:
    """Return the course as it stood before it took in this slice."""
    if course["round"] <= (round := job.approved.sharding.first_round(slice)):
        return course
    openings = course["openings"][: slice + 1]
    return Course(round=round, weights=openings[-1], openings=openings)


async def teach(
    job: ActiveJob, owner: JobRow | ErasureRow, shards: Collection[int], query: pb.Task, stage: str
) -> Shortfall | None:
    """Take each of these shards to its last round. If one stops short of it, return why."""
    sharding, shortfall = job.approved.sharding, None
    for place, shard in enumerate(sorted(shards)):
        course = owner.shards[shard]
        weights = await job.shelf.weights(job.member, course["weights"])
        while course["round"] < sharding.rounds:
            job.report(
                stage, place * sharding.rounds + course["round"], len(shards) * sharding.rounds
            )
            query.model, query.shard, query.round = course["weights"], shard, course["round"]
            done = await run_round(job, query, weights, course.get("state"))
            if isinstance(done, Shortfall):
                shortfall = shortfall or done
                break
            course["weights"] = await job.shelf.keep(job.member, weights)
            course["round"] += 1
            opens = sharding.opens_a_slice(course["round"])
            course["state"] = None if opens or course["round"] == sharding.rounds else done.state
            if opens:
                course["openings"].append(course["weights"])
            owner.count(done.entry)
            job.store.save(owner, done.entry)
            await job.shelf.tidy()
    job.report(stage, len(shards) * sharding.rounds, len(shards) * sharding.rounds)
    return shortfall


async def assemble(job: ActiveJob, courses: list[Course]) -> str | None:
    """Store the whole model. A shard without a round is dropped; with none left, return None."""
    if not any(course["round"] for course in courses):
        return None
    dropped = np.zeros(job.member.size, np.float32)
    members = [
        await job.shelf.weights(job.member, c["weights"]) if c["round"] else dropped
        for c in courses
    ]
    return await job.shelf.keep(job.network, np.concatenate(members))
