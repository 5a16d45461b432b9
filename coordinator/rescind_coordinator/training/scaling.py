"""A training's first round, which sums the statistics that the model scales its inputs by."""

import asyncio
from dataclasses import replace

from rescind_coordinator.aggregation.secure_sum import Shortfall, secure_sum
from rescind_coordinator.jobs.context import JobContext
from rescind_learning.job.task_params import TaskParams
from rescind_learning.models.layout import Weights
from rescind_learning.models.outline import scaling_of
from rescind_ledger.entries.coordinator import Summed
from rescind_proto import pb


async def first_round(
    job: JobContext, query: pb.Task, params: TaskParams, weights: Weights
) -> Summed | Shortfall:
    """Sum the statistics, and put the scaling that follows from them in `weights`."""
    layout = job.model.shard_layout
    scaling = scaling_of(job.approved.spec.model, job.approved.spec.data, layout)
    bins = params.bins_to_ask_for(scaling)
    asked = pb.Task(scaling_bins=bins)
    asked.MergeFrom(query)
    if isinstance(total := await secure_sum(job, asked, scaling.length(bins)), Shortfall):
        return total
    sizes = job.roster.sizes_for(params.purpose)
    persons = sum(sizes.get(silo, 0) for silo in total.entry.charges)
    summed = replace(params, scaling_bins=bins, total_size=max(1, persons))
    weights[layout.trained :] = await asyncio.to_thread(
        summed.fitted, scaling, total.vector, total.noise
    )
    return total.entry
