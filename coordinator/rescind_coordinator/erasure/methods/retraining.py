"""The exact methods: train again, from weights that never saw the erased data."""

import copy

from rescind_coordinator.erasure import runs
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.storage.runs import ErasureRun
from rescind_coordinator.training.shards import assemble, fresh, rewound, train_shards
from rescind_core.kinds.methods import Loss
from rescind_core.kinds.tasks import Purpose
from rescind_ledger.entries.coordinator import Summed
from rescind_proto import pb


async def retrain(job: JobContext, run: ErasureRun) -> bool:
    """Train the whole model again from initial weights, without the erased data."""
    approved = job.approved
    if not run.progress.shards:
        # Silos check a shard's initial weights against the job's seed, for later replays too.
        seed = bytes.fromhex(approved.seed or "") if approved.spec.erasure.sharded else run.seed
        run.progress.shards = await fresh(job, seed)
    if approved.keeps_totals:
        run.progress.own_total = run.progress.shards[0]["openings"][0]
    return await _replay(job, run, list(range(approved.plan.shards)))


async def sisa(job: JobContext, run: ErasureRun) -> bool:
    """Run SISA (Bourtoule et al., 2021): replay each person's shard from before their slice."""
    if not run.progress.shards:
        run.progress.shards = copy.deepcopy(job.row.shards)
        for shard, slice in runs.places_of(job, run):
            run.progress.shards[shard] = rewound(job, run.progress.shards[shard], slice)
    return await _replay(job, run, replayed_shards(job, run))


def replayed_shards(job: JobContext, run: ErasureRun) -> list[int]:
    """Return the shards to replay: those whose training had reached an erased person's slice."""
    first_round = job.approved.sharding.first_round
    reached = {
        s
        for s, slice in runs.places_of(job, run)
        if job.row.shards[s]["round"] > first_round(slice)
    }
    return sorted(reached)


async def _replay(job: JobContext, run: ErasureRun, shards: list[int]) -> bool:
    # A job that has set nothing aside for retraining pays for it from the reserve for unlearning.
    set_aside = Purpose.RETRAINING in job.approved.plan.allowances
    query = pb.Task(loss=Loss.RETRAIN)
    (query.retraining if set_aside else query.repair).CopyFrom(runs.describe(job, run))

    def save(summed: Summed) -> None:
        run.progress.count(summed)
        job.store.save(run, summed)

    await train_shards(job, run.progress.shards, shards, query, stage="retraining", save=save)
    run.progress.base = await assemble(job, run.progress.shards)
    return run.progress.base is not None
