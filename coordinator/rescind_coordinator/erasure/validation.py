"""The check of a repair: holdout accuracy before and after it, from one noised sum."""

from rescind_coordinator.aggregation.secure_sum import secure_sum
from rescind_coordinator.erasure import runs
from rescind_coordinator.jobs.context import ActiveJob
from rescind_coordinator.storage.tables import ErasureRow
from rescind_coordinator.training.fedavg import estimate
from rescind_learning.analytics import metrics
from rescind_ledger.entries.certificate import Check
from rescind_proto import pb


async def check(job: ActiveJob, run: ErasureRow) -> None:
    if run.check:
        return
    erasure = runs.describe(job, run)
    erasure.base = run.base or ""
    query = pb.Task(model=run.model_before or "", check=erasure)
    if total := await secure_sum(job, query, metrics.CHECK_LENGTH, optional=True):
        measured = metrics.check(total.vector, total.noise)
        errors: list[metrics.Figure | None] = [None, None]
        if range := job.approved.spec.data.label.range:
            errors, measured = [metrics.as_error(one, range) for one in measured[:2]], [None] * 4
        figures = [estimate(figure) for figure in measured]
        run.check = Check(
            retained_before=figures[0],
            retained_after=figures[1],
            error_before=estimate(errors[0]),
            error_after=estimate(errors[1]),
            forgotten_classes=tuple(erased.name for erased in runs.classes_of(job, run)),
            forgotten_before=figures[2],
            forgotten_after=figures[3],
        ).model_dump()
        job.store.save(run, total.entry)
