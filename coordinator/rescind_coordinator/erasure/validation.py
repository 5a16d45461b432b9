"""The check of an unlearning run: holdout scores before and after it, from one noised sum."""

from rescind_coordinator.aggregation.attempt import Total
from rescind_coordinator.aggregation.secure_sum import secure_sum
from rescind_coordinator.erasure import runs
from rescind_coordinator.evaluation.measuring import as_message
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.storage.runs import ErasureRun
from rescind_core.kinds.methods import METHODS
from rescind_core.kinds.tasks import Purpose
from rescind_core.quality import Binning
from rescind_learning.analytics.evaluation.binning import DEFAULT_BINNING
from rescind_learning.analytics.evaluation.check import RANKING_NOISE, CheckLayout
from rescind_ledger.entries.certificate import Check
from rescind_proto import pb

_USELESS = 0.2  # With a wider margin, not even a model that has lost all skill may be flagged.


async def check(job: JobContext, run: ErasureRun) -> None:
    if run.check:
        return
    spec, erasure, classes = job.approved.spec, runs.describe(job, run), runs.classes_of(job, run)
    erasure.base = run.progress.base or ""
    # An exact method discards the calibration.
    fitted = None if run.method and METHODS[run.method].exact else job.log.measurements.decision
    served = job.model.served_with(fitted)
    query = pb.Task(model=run.model_before or "", check=erasure, cut=served.cut if served else 0)
    if binning := _binning(job, run, secondary=erasure.secondary):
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


def _binning(job: JobContext, run: ErasureRun, *, secondary: bool) -> Binning | None:
    """Return the bins for AUROC or the C-index, or None to spend all of the check on accuracy."""
    label, evaluated = job.approved.spec.data.label, job.log.measurements.calibrating
    if not (label.time or len(label.classes) == 2) or runs.closed_outputs(job, run):
        return None
    allowances = job.approved.plan.allowances
    if label.classes and job.approved.plan.bound and Purpose.CHECK in allowances:
        own = (secondary and allowances[Purpose.CHECK].secondary) or allowances[Purpose.CHECK]
        first = job.approved.mechanism(Purpose.EVALUATION).noise_multiplier
        factor = RANKING_NOISE * own.mechanism.noise_multiplier / first
        if not (evaluated and evaluated.auroc and factor * evaluated.auroc.noise <= _USELESS):
            return None
    return (evaluated and evaluated.binning) or DEFAULT_BINNING
