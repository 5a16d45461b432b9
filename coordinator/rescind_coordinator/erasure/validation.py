"""The check of an unlearning run: holdout scores before and after it, from one noised sum."""

from rescind_coordinator.aggregation.attempt import Total
from rescind_coordinator.aggregation.secure_sum import secure_sum
from rescind_coordinator.erasure import runs
from rescind_coordinator.evaluation.measuring import as_message
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.storage.runs import ErasureRun
from rescind_learning.analytics.evaluation.binning import DEFAULT_BINNING
from rescind_learning.analytics.evaluation.check import CheckLayout
from rescind_ledger.entries.certificate import Check
from rescind_proto import pb


async def check(job: JobContext, run: ErasureRun) -> None:
    if run.check:
        return
    spec, erasure, classes = job.approved.spec, runs.describe(job, run), runs.classes_of(job, run)
    erasure.base = run.progress.base or ""
    query, binning = pb.Task(model=run.model_before or "", check=erasure), None
    ranks = len(spec.data.label.classes) == 2 or spec.data.label.time
    if ranks and not runs.closed_outputs(job, run):  # Ranking needs both classes.
        evaluated = job.log.measurements.calibrating
        binning = (evaluated and evaluated.binning) or DEFAULT_BINNING
        query.binning.CopyFrom(as_message(binning))
    layout = CheckLayout(spec, binning, noised=job.approved.plan.bound is not None)
    if isinstance(total := await secure_sum(job, query, layout.length, optional=True), Total):
        figures, cost = layout.result(total.vector, total.noise)
        run.check = Check(
            **figures,
            cost=cost,
            max_loss=spec.erasure.max_loss if cost else None,
            forgotten_classes=tuple(erased.name for erased in classes),
        )
        job.store.save(run, total.entry)
