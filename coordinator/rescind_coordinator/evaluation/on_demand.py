"""The evaluations that the operator asks for: on the holdout again, or on new persons."""

import math
from typing import cast

from rescind_coordinator.aggregation.secure_sum import Shortfall
from rescind_coordinator.connections.refusals import explained
from rescind_coordinator.evaluation import measuring
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.training import intakes
from rescind_core.errors import InputError
from rescind_core.kinds.tasks import Purpose
from rescind_ledger.accounting.intakes import persons_in
from rescind_ledger.entries.measurements import EvaluationStopped
from rescind_ledger.entries.silo import Approved

_ONE_CLASS = "All its classes but one are erased or restricted, so there is nothing to measure."


def repeats_left(job: JobContext) -> float:
    """Return how often the holdout can still be measured. Exact erasures keep their own share."""
    left = measuring.uses_left(job, Purpose.REEVALUATION)
    asked = job.approved.spec.evaluation.repeats - job.log.measurements.repeats
    return max(0, min(left, asked)) if job.approved.plan.bound else left


def refusal(job: JobContext) -> InputError | None:
    """Return why the job has nothing to measure now, or None if it has."""
    name = job.row.name
    if job.control.ending or job.row.stage != "serving" or job.requests.open_run():
        return InputError(
            f"The job {name!r} has no model in service just now, or is replacing it.",
            "`rescind operator status JOB` shows its state. Ask again once it is in service.",
        )
    if job.has_one_class_left:
        return InputError(
            f"The job {name!r} cannot be evaluated. {_ONE_CLASS}",
            "Ask again if a restriction is lifted.",
        )
    return None


def require_possible(job: JobContext, *, new_persons: bool) -> None:
    name, spec = job.row.name, job.approved.spec
    if error := refusal(job):
        raise error
    if new_persons and Purpose.MONITORING not in job.approved.plan.allowances:
        raise InputError(
            f"The job {name!r} has no budget for measuring new persons.",
            "A job's budget is fixed at approval. Give its successor `evaluation: {monitoring: "
            "0.1}`.",
        )
    if not new_persons and repeats_left(job) < 1:
        remedy = "The next refresh brings a new one. " * bool(spec.refresh)
        remedy += "Or use --new-persons. " * (Purpose.MONITORING in job.approved.plan.allowances)
        key = "evaluation.repeats" if spec.data.holdout else "data.holdout"
        raise InputError(
            f"The job {name!r} has no budget left for another evaluation on the holdout.",
            f"{remedy}For a new job, raise {key}. `rescind operator status JOB` shows the figures "
            "so far.",
        )


async def serve(job: JobContext, weights: bytes | None) -> None:
    """Measure the weights that are in service, or log why that cannot be done.

    It waits for no absent silo, so that it holds up no erasure.
    """
    request = job.log.measurements.requested
    new_persons = bool(request and request.new_persons)
    await job.gather(at_least=0)
    reason = "The job has no model." if weights is None else too_few_silos(job)
    if job.has_one_class_left:
        reason = _ONE_CLASS
    is_last = False
    if new_persons and not reason:
        reason = await _close_intakes(job)
    if weights is not None and not reason:
        purpose = Purpose.MONITORING if new_persons else Purpose.REEVALUATION
        try:  # Under restrictions the weights are stored only while the silos fetch them.
            done = await measuring.measure(job, await job.checkpoints.put(weights), purpose)
        finally:
            await job.checkpoints.tidy()
        if isinstance(done, Shortfall):
            reason, is_last = done.reason, done.final and not new_persons
    if reason:
        job.store.save(EvaluationStopped(job_digest=job.digest, reason=reason, is_last=is_last))


def too_few_silos(job: JobContext) -> str | None:
    present = job.pool.connections.keys() & job.roster.still_training()
    if len(present) < (needed := job.roster.current().threshold):
        return f"A sum needs {needed} silos, and {len(present)} are there. Nothing was spent."
    return None


async def _close_intakes(job: JobContext) -> str | None:
    """Have the silos take in their extracts. Return why there is nothing to measure, if so."""
    job.report("collecting noised sizes")
    failed = await job.catch_up_silos()
    silos = job.pool.connections.keys() & job.roster.sizes.keys() & set(job.roster.still_training())
    approvals, sizes = job.statements.approvals(job.approved, job.digest), []
    for silo in silos:
        if math.isinf(
            job.statements.intakes[silo].first_unseen(cast(Approved, approvals[silo].entry))
        ):
            failed[silo] = "has lost its record of who came when"
    failed |= await intakes.close_intakes(job, silos - failed.keys(), for_monitoring=True)
    if len(silos := silos - failed.keys()) < job.roster.current().threshold:
        return " ".join(["Too few silos could count their new persons.", *explained(failed)])
    for silo in silos:
        history = job.statements.intakes[silo]
        unseen = history.to_monitor(cast(Approved, approvals[silo].entry))
        sizes += history.sizes_of(job.approved.dataset, unseen)
    if persons_in(sizes):
        return None
    paid = filter(None, (job.statements.intakes[silo].monitoring.get(job.digest) for silo in silos))
    if any(one.coordinator_head.seq >= job.log.measurements.requested_in for one in paid):
        return "The sum was cut off after its persons had paid for it, and each pays only once."
    return (
        "Too few new persons have come to show in the noised sizes. Any who have are kept for the "
        "next time."
    )
