"""FUSED (Zhong et al., CVPR 2025): rank the layers, then train a sparse adapter on the top ones."""

from rescind_coordinator.aggregation.attempt import Total
from rescind_coordinator.aggregation.secure_sum import secure_sum
from rescind_coordinator.erasure import runs, validation
from rescind_coordinator.erasure.methods.adapter_rounds import train_adapter
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.storage.runs import ErasureRun
from rescind_core.kinds.methods import Loss
from rescind_learning.unlearning.fused.adapter import ranked_layers
from rescind_ledger.entries.certificate import Check
from rescind_proto import pb


async def fused(job: JobContext, run: ErasureRun) -> bool:
    """Run FUSED. Silos upload only the sparse adapter's values, and not the whole model."""
    if not (runs.classes_of(job, run) and job.approved.spec.data.label.classes):
        leaving = not run.restricts and runs.leavers_of(job, run)
        return await sparse_repair(job, run, Loss.OVERWRITE if leaving else Loss.RETAIN)
    if not await sparse_repair(job, run, Loss.RULE_OUT):
        return False
    plan = job.approved.plan
    # After a failed check, train for another run's rounds. Keep the reserve's last run for a later
    # class, because a class that cannot be unlearned forces the model out of service.
    while (
        run.progress.rounds < plan.erasure_runs * plan.repair_rounds
        and runs.reserve_of(job).rounds_left(secondary=runs.is_secondary(job, run))
        >= 2 * plan.repair_rounds
    ):
        await validation.check(job, run)
        if (run.check or Check()).judged().verdict != "failed":
            break
        before = run.progress.rounds
        await train_adapter(job, run, [Loss.RULE_OUT] * (before + plan.repair_rounds))
        if run.progress.rounds == before:
            break
    return True


async def sparse_repair(job: JobContext, run: ErasureRun, loss: Loss) -> bool:
    """Choose the layers, and train the adapter on them. Return whether any round has run."""
    if not run.progress.layers:
        await _choose_layers(job, run, loss)
    return await train_adapter(job, run, [loss] * job.approved.rounds_of(loss))


async def _choose_layers(job: JobContext, run: ErasureRun, loss: Loss) -> None:
    # If no ranking can be summed, take the layers nearest the output.
    layers, wanted = list(reversed(job.model.layout.layers)), job.approved.plan.adapter_layers
    entries = []
    # The ranking favours a CNN's first layer, but a class that a subtraction has pushed out comes
    # back only through the last ones.
    if wanted < len(layers) and not job.approved.recovers_strongly(loss):
        job.report("ranking layers")
        query = pb.Task(model=run.start, loss=loss, ranking=runs.describe(job, run))
        if isinstance(
            total := await secure_sum(
                job, query, len(layers), optional=runs.repair_is_optional(job, run)
            ),
            Total,
        ):
            layers, entries = ranked_layers(job.model.layout, total.vector), [total.entry]
    run.progress.layers = layers[:wanted]
    job.store.save(run, *entries)
