"""The check of an unlearning run: holdout scores before and after it, from one noised sum."""

from rescind_coordinator.aggregation.attempt import Total
from rescind_coordinator.aggregation.secure_sum import secure_sum
from rescind_coordinator.erasure import runs
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.storage.runs import ErasureRun
from rescind_coordinator.training.fedavg import estimate
from rescind_learning.analytics import metrics
from rescind_learning.labels import label_kind
from rescind_ledger.entries.certificate import Check
from rescind_proto import pb


async def check(job: JobContext, run: ErasureRun) -> None:
    if run.check:
        return
    erasure = runs.describe(job, run)
    erasure.base = run.progress.base or ""
    query = pb.Task(model=run.model_before or "", check=erasure)
    if isinstance(
        total := await secure_sum(job, query, metrics.CHECK_LENGTH, optional=True), Total
    ):
        label, measured = (
            label_kind(job.approved.spec.data),
            metrics.check(total.vector, total.noise),
        )
        before, after, forgotten_before, forgotten_after = map(label.scores, measured)
        run.check = Check(
            retained_before=estimate(before.accuracy),
            retained_after=estimate(after.accuracy),
            error_before=estimate(before.error),
            error_after=estimate(after.error),
            forgotten_classes=tuple(erased.name for erased in runs.classes_of(job, run)),
            forgotten_before=estimate(forgotten_before.accuracy),
            forgotten_after=estimate(forgotten_after.accuracy),
        )
        job.store.save(run, total.entry)
