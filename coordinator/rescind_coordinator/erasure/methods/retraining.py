"""The exact methods: train again, from weights that never saw the erased data."""

import copy

import numpy as np

from rescind_coordinator.aggregation.secure_sum import Shortfall
from rescind_coordinator.erasure import refresh, runs
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.storage.runs import ErasureRun
from rescind_coordinator.training import fedavg, intakes, statistics
from rescind_coordinator.training.shards import assemble, fresh, rewound, train_shards
from rescind_core.kinds.methods import Loss
from rescind_core.kinds.tasks import Purpose
from rescind_crypto.hashing import content_digest
from rescind_learning.unlearning.closing import close_outputs
from rescind_ledger.entries.coordinator import Summed
from rescind_proto import pb


async def retrain(job: JobContext, run: ErasureRun) -> bool:
    """Train the whole model again from initial weights, without the erased data.

    In a job with refreshes that is a refresh, which also takes in the new persons and members.
    """
    approved, shortfall = job.approved, None
    if approved.spec.refresh and not await refresh.start_for(job, run):
        return False
    if not (run.refresh and run.progress.base):
        if run.refresh and not run.progress.rounds:
            await job.gather(at_least=0)
            await intakes.begin_training(job, job.roster.still_training())
            await statistics.describe(job)
        if not run.progress.shards:
            # Silos check a shard's initial weights against the job's seed, for later replays too.
            seed = bytes.fromhex(approved.seed or "") if approved.spec.erasure.sharded else run.seed
            run.progress.shards = await fresh(job, seed)
        if approved.keeps_totals:
            run.progress.own_total = run.progress.shards[0]["openings"][0]
        shortfall = await _replay(job, run, list(range(approved.plan.shards)))
        if run.progress.base:
            run.progress.base = await _finished(job, run)
    if not run.refresh:  # A half-trained model replaces a whole one only to serve a request.
        return run.progress.base is not None and not (shortfall and not run.requests)
    if shortfall and run.progress.base:
        wanted = approved.plan.rounds * approved.plan.shards
        job.store.save(run, fedavg.early_end(job, run.progress.rounds, wanted, shortfall))
    return await refresh.accept(job, run, shortfall)


async def _finished(job: JobContext, run: ErasureRun) -> str:
    """Return the retrained model, as it is to be checked or evaluated.

    Training with no noise and no sampling can repeat an earlier model bit for bit, which silos
    would refuse as reused. Such weights are moved by one unit in the last place.
    """
    layout, closed = job.model.layout, runs.closed_outputs(job, run)
    weights = await job.checkpoints.weights(layout, run.progress.base)
    for _ in job.log.models:
        if (
            content_digest(layout.serialise(close_outputs(layout, weights, closed)))
            not in job.log.models
        ):
            break
        weights = np.where(weights == 0, weights, np.nextafter(weights, np.float32(np.inf)))
    # An evaluation is of the model as it is served. A check comes before any output is closed.
    return await job.checkpoints.keep(
        layout, close_outputs(layout, weights, closed) if run.refresh else weights
    )


async def sisa(job: JobContext, run: ErasureRun) -> bool:
    """Run SISA (Bourtoule et al., 2021): replay each person's shard from before their slice."""
    if not run.progress.shards:
        run.progress.shards = copy.deepcopy(job.row.shards)
        for shard, slice in runs.places_of(job, run):
            run.progress.shards[shard] = rewound(job, run.progress.shards[shard], slice)
    await _replay(job, run, replayed_shards(job, run))
    return run.progress.base is not None


def replayed_shards(job: JobContext, run: ErasureRun) -> list[int]:
    """Return the shards to replay: those whose training had reached an erased person's slice."""
    first_round = job.approved.sharding.first_round
    reached = {
        s
        for s, slice in runs.places_of(job, run)
        if job.row.shards[s]["round"] > first_round(slice)
    }
    return sorted(reached)


async def _replay(job: JobContext, run: ErasureRun, shards: list[int]) -> Shortfall | None:
    """Train these shards to their last round, and store the model. If one stops short, say why."""
    # A refresh is paid for as a training. A job that has set nothing aside for retraining pays
    # from the reserve for unlearning.
    set_aside = Purpose.RETRAINING in job.approved.plan.allowances
    query = pb.Task(loss=Loss.RETRAIN)
    paid = query.training if run.refresh else query.retraining if set_aside else query.repair
    paid.CopyFrom(runs.describe(job, run))

    def save(summed: Summed) -> None:
        run.progress.count(summed)
        job.store.save(run, summed)

    stage = "refreshing" if run.refresh else "retraining"
    shortfall = await train_shards(job, run.progress.shards, shards, query, stage=stage, save=save)
    run.progress.base = await assemble(job, run.progress.shards)
    return shortfall
