"""A job's statistics: one secure sum, before the first round of each training."""

from rescind_coordinator.aggregation.attempt import Total
from rescind_coordinator.aggregation.secure_sum import secure_sum
from rescind_coordinator.jobs.context import JobContext
from rescind_core.quality import Estimate
from rescind_learning.analytics.statistics import StatisticsLayout
from rescind_learning.labels.base import Figure
from rescind_ledger.entries.measurements import ColumnFigures, Described, SurvivalCurve
from rescind_proto import pb


async def describe(job: JobContext) -> None:
    """Sum and log the column statistics, if the job asks for them and this training has none."""
    if job.log.described or not job.approved.spec.statistics:
        return
    job.report("summing statistics")
    layout = StatisticsLayout(job.approved.spec)
    if isinstance(
        total := await secure_sum(job, pb.Task(statistics=pb.Empty()), layout.length), Total
    ):
        columns = tuple(
            ColumnFigures(
                column=one.column,
                count=_count(one.count),
                missing=_count(one.missing),
                mean=one.mean and Estimate(value=one.mean.value, margin=one.mean.margin),
                histogram=tuple((name, _count(count)) for name, count in one.histogram.items()),
            )
            for one in layout.describe(total.vector, total.noise)
        )
        curves = tuple(
            SurvivalCurve(
                column=one.column,
                group=one.group,
                points=tuple((time, _share(share)) for time, share in one.points),
            )
            for one in layout.survival(total.vector, total.noise)
        )
        job.store.save(
            total.entry, Described(job_digest=job.digest, columns=columns, survival=curves)
        )


def _count(figure: Figure) -> Estimate:
    return Estimate(value=max(0, round(figure.value)), margin=round(figure.margin, 1))


def _share(figure: Figure) -> Estimate:
    return Estimate(value=round(figure.value, 4), margin=round(figure.margin, 4))
