"""A training's first round, which sums the statistics that the model scales its inputs by."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace

from rescind_coordinator.aggregation.attempt import purpose_of
from rescind_coordinator.aggregation.secure_sum import Shortfall, secure_sum
from rescind_coordinator.jobs.context import JobContext
from rescind_core.kinds.methods import Loss
from rescind_learning.job.task_params import TaskParams
from rescind_learning.models.layout import Weights
from rescind_learning.models.outline import scaling_of
from rescind_ledger.entries.coordinator import Summed
from rescind_proto import pb


async def first_round(
    job: JobContext, query: pb.Task, weights: Weights
) -> Summed | Shortfall | None:
    """Sum the statistics, and put their scaling in `weights`. Return None for any other round."""
    purpose, current = purpose_of(query), job.roster.current()
    if query.round or purpose not in current.plan.allowances:
        return None
    params = TaskParams(
        job=current,
        purpose=purpose,
        total_size=_size(job, query, current.roster),
        loss=Loss(query.loss or Loss.RETAIN),
        shard=query.shard,
        secondary=getattr(query, purpose).secondary,
    )
    if not params.may_sum_scaling:
        return None
    layout = job.model.shard_layout
    scaling = scaling_of(current.spec.model, current.spec.data, layout)
    bins = params.bins_to_ask_for(scaling)
    asked = pb.Task(scaling_bins=bins)
    asked.MergeFrom(query)
    if isinstance(total := await secure_sum(job, asked, scaling.length(bins)), Shortfall):
        return total
    summed = replace(params, scaling_bins=bins, total_size=_size(job, query, total.entry.charges))
    weights[layout.trained :] = await asyncio.to_thread(
        summed.fitted, scaling, total.vector, total.noise
    )
    return total.entry


def _size(job: JobContext, query: pb.Task, silos: Iterable[str]) -> int:
    sizes = job.roster.sizes_for(purpose_of(query))
    return max(1, sum(sizes.get(silo, 0) for silo in silos))
