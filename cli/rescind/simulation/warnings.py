"""Warnings about what did not go as planned in a simulation that still succeeded."""

from collections.abc import Iterator

from rescind.targets import Orders
from rescind_coordinator.status.views import RefreshView
from rescind_core.kinds.tasks import Purpose
from rescind_learning.job.job import Job
from rescind_ledger import wording
from rescind_ledger.entries.coordinator import Summed
from rescind_ledger.entries.measurements import Described, Evaluated
from rescind_ledger.verify.verifier import Verified
from rescind_report.early_end import early_end


def warnings_for(job: Job, audit: Verified, orders: Orders) -> Iterator[str]:
    entries, plan = [record.entry for record in audit.log], job.plan
    if job.spec.statistics and not any(isinstance(entry, Described) for entry in entries):
        yield "there are no statistics. An interrupted attempt spent their budget."
    if not job.spec.trains:
        return
    if ended := early_end(job, entries):
        yield ended
    if job.spec.data.holdout and not any(isinstance(entry, Evaluated) for entry in entries):
        yield "there is no evaluation. An interrupted attempt spent its budget."

    certificates = audit.certificates.values()
    for flagged, *others in wording.by_run(one for one in certificates if one.is_flagged):
        remedy = (
            "--refresh trains it again."
            if job.spec.refresh
            else "To mend that, train a new job without those rows."
        )
        subject = wording.subject_of_all([flagged, *others])
        yield f"the erasure of {subject} is {wording.flag(flagged)} {remedy}"
    if orders.method and orders.erase and all(c.method != orders.method for c in certificates):
        yield (
            f"the method {orders.method} did not run, or changed nothing. "
            "coordinator/coordinator.log may say why."
        )
    last_repair = next((c.repair for c in reversed(list(certificates)) if c.repair), None)
    if last_repair and (dropped := len(last_repair.dropped_shards)):
        yield f"{dropped} of {plan.shards} shards are dropped, for lack of budget to retrain them."
    sums = (entry for entry in entries if isinstance(entry, Summed))
    repairs = [one for one in sums if one.purpose is Purpose.REPAIR and not one.secondary]
    allowance = plan.allowances.get(Purpose.REPAIR)
    if any(certificate.guarantee == "withdrawn" for certificate in certificates):
        yield "the model is withdrawn and destroyed, as no unlearning could run."
    elif not job.spec.refresh and allowance and allowance.times and len(repairs) >= allowance.times:
        yield "the reserve for erasure is spent. Erasing another class would destroy the model."


def about_refreshes(refresh: RefreshView, *, asked: bool) -> Iterator[str]:
    if refresh.due is None:
        return
    if asked and refresh.stopped == "skipped":
        yield f"the refresh was skipped, and cost nothing. {refresh.reason}"
    elif asked and refresh.stopped in ("impossible", "failed"):
        yield f"there was no refresh, and the job keeps its last model. {refresh.reason}"
    elif refresh.left == 0:
        yield (
            "this is the job's last model, unless new persons come. Too few have a training left, "
            "so no refresh can make a later erasure exact."
        )
