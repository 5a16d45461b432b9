"""Training by federated averaging (McMahan et al., 2017), then evaluation.

Each step saves where it got to, so a restart goes on from there.
"""

import asyncio

from rescind_coordinator.active_job import ActiveJob
from rescind_coordinator.conversation import failure
from rescind_coordinator.secure_sum import secure_sum
from rescind_crypto.errors import ProtocolError, RescindError
from rescind_learning import metrics
from rescind_learning.models import build_network
from rescind_ledger.chain import Entry, read_record
from rescind_ledger.coordinator_entries import Estimate, Evaluated, ModelMade
from rescind_ledger.silo_entries import Spend
from rescind_proto import pb


async def train(job: ActiveJob) -> None:
    row, network, rounds = job.row, job.network, job.approved.plan.rounds
    await _collect_sizes(job)
    if row.model is None:
        row.model = await asyncio.to_thread(_first_model, job)
        job.store.save(row)
    weights = await asyncio.to_thread(network.parse, await job.load(row.model))

    while row.rounds < rounds:
        job.report("training", row.rounds, rounds)
        total = await secure_sum(job, pb.Task(model=row.model, training=pb.Empty()), network.size)
        if total is None:
            break  # Failed attempts used up the rest, so the job ends early, within its ε.
        await asyncio.to_thread(total.move, weights)
        summed = total.entry
        del total  # It is as large as the model.
        row.model = await asyncio.to_thread(lambda: job.checkpoints.put(network.serialise(weights)))
        row.rounds += 1
        job.store.save(row, summed)
        await asyncio.to_thread(job.checkpoints.keep_only, [row.model])
    if row.rounds == 0:
        raise RescindError(
            "The silos have no budget left for even one round of this job.",
            "Have them raise their caps, and submit it under a new name. In a simulation, name a "
            "new --dir.",
        )
    job.report("training", row.rounds, rounds)

    # With the model at every silo, an erasure needs to move only its adapter.
    async with job.converse(at_least=0) as silos:
        await silos.ask(pb.Command(keep_model=row.model), lambda silo, reply: None)
    await asyncio.to_thread(job.checkpoints.keep_only, [row.model])
    row.stage = "evaluating"
    job.store.save(row, ModelMade(job_digest=job.digest, model=row.model, rounds=row.rounds))


async def evaluate(job: ActiveJob) -> None:
    row = job.row
    results: list[Entry] = []
    if job.approved.spec.data.holdout and row.model:
        job.report("evaluating")
        length = metrics.quality_length(job.approved.score_bins(sum(job.sizes.values())))
        if total := await secure_sum(job, pb.Task(model=row.model, evaluation=pb.Empty()), length):
            accuracy, auroc = map(estimate, metrics.quality(total.vector, total.noise))
            results = [
                total.entry,
                Evaluated(job_digest=job.digest, model=row.model, accuracy=accuracy, auroc=auroc),
            ]
    row.stage = "serving"
    job.store.save(row, *results)


def estimate(figure: metrics.Figure | None) -> Estimate | None:
    return figure and Estimate(value=round(figure.value, 4), margin=round(figure.margin, 4))


def _first_model(job: ActiveJob) -> str:
    weights = build_network(job.approved.spec.model, job.approved.spec.data).initial()
    return job.checkpoints.put(job.network.serialise(weights))


async def _collect_sizes(job: ActiveJob) -> None:
    """Learn each silo's noised size. A silo that has released it before repeats it for free."""
    approved = job.approved
    if len(job.sizes) == len(approved.roster):
        return

    def take(silo: str, reply: pb.Reply) -> None:
        record = read_record(reply.statement, approved.identities[silo])
        if not isinstance(record.entry, Spend) or record.entry.dataset != approved.dataset:
            raise ProtocolError("the line is not this dataset's size")
        job.statements.accept(silo, [record])
        job.store.witness({silo: record.head})

    job.report("collecting noised sizes")
    async with job.converse(at_least=len(approved.roster)) as silos:
        task = job.attempt(pb.Task(size=pb.Empty()))
        await silos.ask(pb.Command(count=task), take)
    if len(job.sizes) < len(approved.roster):
        raise failure("Training cannot start until every silo has released its size", silos.dropped)
