"""The view of one job: its state, the reason for it, and what the operator can do."""

import math
from collections.abc import Container, Iterator

from rescind_coordinator.aggregation.schemes import AGGREGATORS
from rescind_coordinator.erasure import refresh, runs, schedule
from rescind_coordinator.evaluation import on_demand
from rescind_coordinator.exports import model
from rescind_coordinator.jobs import recovery
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.runner import Runner
from rescind_coordinator.status import erasures, models, refreshes
from rescind_coordinator.status.views import Approval, Download, JobState, JobView
from rescind_core.kinds.tasks import Purpose
from rescind_ledger.entries.coordinator import Downloaded, Steering, Submitted
from rescind_ledger.figures.results import Results
from rescind_report.early_end import early_end

_COMMANDS = {
    "count": "releasing noised sizes",
    "resend": "sending the vectors again",
    "keep_model": "fetching the model",
    "seal": "destroying the old weights",
    "certify": "delivering certificates",
    "close": "closing the job",
    "ask_for_news": "asking for new extracts",
    "open_training": "beginning the training",
    "amend": "taking in new members",
}
_MOST_ROUNDS = 100_000


def job_view(runner: Runner, label: str) -> JobView:
    job = runner.job
    approved, (record, submitted) = job.approved, next(job.store.entries(Submitted, job.digest))
    approvals = _approvals(job)
    state, why = state_of(runner)
    rounds = [summed for summed in job.log.sums if summed.purpose is Purpose.TRAINING]
    refusal = model.download_refusal(job)
    entries = [record.entry for record, _ in job.store.entries(object, job.digest)]
    metric, quality = models.quality(job, entries)
    measured, repeats = job.log.measurements, on_demand.repeats_left(job)
    return JobView(
        name=job.row.name,
        label=label,
        digest=job.digest,
        dataset=approved.dataset,
        submitted_at=record.time,
        submitted_by=submitted.by,
        state=state,
        why=why,
        stage=job.progress.stage,
        done=job.progress.done,
        total=job.progress.total,
        step=_step(job),
        rounds=job.row.rounds,
        ended_early=None if _trains_further(job) else early_end(approved, entries),
        further_rounds=_further_rounds(job),
        bound=approved.plan.bound,
        threshold=job.roster.current().threshold,
        classes=list(approved.spec.data.label.classes),
        approvals=approvals,
        rounds_of={silo: sum(silo in one.charges for one in rounds) for silo in approved.roster},
        can=sorted(ways_to_steer(runner)),
        runs_left=_runs_left(job),
        metric=metric,
        quality=quality,
        results=Results.of(label, approved.spec.data.label_signature, entries),
        evaluations_left=None if math.isinf(repeats) else int(repeats),
        monitors=Purpose.MONITORING in approved.plan.allowances,
        can_retrain=approved.retrains_on_demand,
        lacks_calibration=job.row.stage == "serving"
        and approved.spec.is_calibrated
        and measured.lacks_a_decision
        and not job.has_one_class_left,
        evaluating=measured.requested is not None and not job.control.ending,
        not_evaluated=measured.stopped.reason if measured.stopped else None,
        versions=models.versions(job, held_back=refusal is not None),
        downloads=[
            Download(time=record.time, model=download.model, by=download.by)
            for record, download in job.store.entries(Downloaded, job.digest)
        ],
        obstacle=refusal and str(refusal),
        requests=erasures.requests(job),
        proposals=list(erasures.open_proposals(job)),
        refresh=refreshes.refresh_view(job),
        amendment=refreshes.amendment_view(job),
        replaces=approved.replaces,
    )


def ways_to_steer(runner: Runner) -> set[Steering]:
    """Return which of pause, resume, cancel and retire the job allows now."""
    job, control = runner.job, runner.job.control
    taken = any(job.store.entries(Downloaded, job.digest))
    unreleased = job.row.stage in ("training", "evaluating") and not taken
    ways: dict[Steering, bool] = {
        "pause": (job.row.stage == "training" or _trains_further(job)) and not control.paused,
        "resume": bool(control.paused or control.barred or runner.stalled),
        "cancel": unreleased or bool(recovery.conflict(job)),
        "retire": job.row.stage in ("serving", "withdrawn") and not recovery.conflict(job),
    }
    return {way for way, possible in ways.items() if possible and not control.ending}


def state_of(runner: Runner) -> tuple[JobState, str | None]:
    """Return the state that users are shown, and its explanation if there is one."""
    job, last = runner.job, runner.job.control.last
    if last and last.action == "cancel":
        restored = (
            "The coordinator was restored from a backup that is older than its erasure or its end."
        )
        return "cancelled", f"{last.by} cancelled it." if last.by else restored
    if last and last.action == "retire":
        unconfirmed = sorted(job.roster.approving() - job.roster.closed("retired"))
        waits = f" Yet to confirm that they hold no copy: {_names(unconfirmed)}." * bool(
            unconfirmed
        )
        return "retired", f"{last.by} retired it.{waits}"
    if runner.stalled:
        return "stalled", str(runner.stalled)
    approvals = _approvals(job)
    if refusing := [silo for silo, answer in approvals.items() if answer == "refused"]:
        return (
            "stalled",
            f"{_names(refusing)} refused it.\nCancel it with `rescind operator cancel`, and submit "
            "another.",
        )
    if awaited := [silo for silo, answer in approvals.items() if answer == "awaited"]:
        return (
            "awaiting approval",
            f"{_names(awaited)} must approve it. Nothing is spent until then.",
        )
    if last and job.control.paused and (job.row.stage == "training" or not job.requests.owed()):
        return "paused", f"{last.by} paused it. A round that has begun still ends."
    if job.waits_for_silos:
        absent = [silo for silo in job.roster.current().roster if silo not in job.pool.connections]
        return "waiting", f"It waits for {_names(absent)} to connect, and spends nothing meanwhile."
    notes = "\n".join(_notes(job)) or None
    if job.row.stage in ("training", "evaluating"):
        return "training", notes
    if (held := job.log.refreshes.held) and refresh.awaits_choice(job):
        meanwhile = "The old model is still in service."
        if job.requests.owed():
            meanwhile = "A new erasure waits for the choice, and until then nobody gets the model."
        return "awaiting choice", (
            f"{held.reason} {meanwhile}\nChoose with `rescind operator "
            "refresh JOB --keep new` or `--keep old`. With the old one, no waiting erasure "
            "becomes exact."
        )
    if (run := job.requests.open_run()) and refresh.awaits_a_policy(job, run):
        time = f"{schedule.not_before(job):%Y-%m-%d %H:%M} UTC"
        return (
            "waiting",
            f"An erasure needs a refresh, and a silo's policy allows none before {time}.",
        )
    if job.requests.owed():
        return "erasing", notes
    if job.requests.open_run():
        return "refreshing" if job.approved.spec.refresh else "training", notes
    if job.row.stage == "withdrawn":
        return "withdrawn" if job.approved.spec.trains else "finished", None
    return "training" if _trains_further(job) else "in service", notes


def _runs_left(job: JobContext) -> int | None:
    plan = job.approved.plan
    has_no_reserve = plan.allowances.keys().isdisjoint([Purpose.REPAIR, Purpose.RETRAINING])
    return runs.reserve_of(job).runs_left() if job.row.model and not has_no_reserve else None


def _trains_further(job: JobContext) -> bool:
    return job.row.stage == "serving" and job.row.rounds < job.row.wanted_rounds


def _notes(job: JobContext) -> Iterator[str]:
    yield from (f"{silo} {why}." for silo, why in job.control.barred.items())
    session = job.pool.session
    if job.progress.stage and session and session.job != job.digest:
        yield "It takes turns with another job, as a silo does one thing at a time."


def _approvals(job: JobContext) -> dict[str, Approval]:
    approved = job.approved
    answers: dict[Approval, Container[str]] = {
        "erased": approved.roster.keys() - job.roster.current().roster.keys(),
        "withdrawn": job.roster.closed("withdrawn"),
        "approved": job.roster.approving(),
        "refused": job.roster.closed("refused"),
    }
    return {
        silo: next((answer for answer, silos in answers.items() if silo in silos), "awaited")
        for silo in approved.roster
    }


def _step(job: JobContext) -> str | None:
    """Describe the command that the job's silos are answering now."""
    of_a_sum = {"begin": "exchanging keys", **AGGREGATORS[job.approved.spec.aggregation].steps}
    steps = _COMMANDS | {
        command: f"{number} of {len(of_a_sum)}, {text}"
        for number, (command, text) in enumerate(of_a_sum.items(), start=1)
    }
    session = job.pool.session
    if session is None or session.job != job.digest or session.step not in steps:
        return None
    awaited = f"; waiting for {_names(sorted(session.awaited))}" if session.awaited else ""
    return steps[session.step] + awaited


def _further_rounds(job: JobContext) -> int | None:
    spec = job.approved.spec
    most = spec.paid_rounds if spec.privacy else _MOST_ROUNDS
    possible = job.row.stage == "serving" and job.row.rounds < most
    possible &= not (spec.erasure.sharded or spec.refresh)
    return most if possible and (spec.training.spare_rounds or not spec.privacy) else None


def _names(silos: list[str]) -> str:
    return ", ".join(silos[:8]) + (f" and {len(silos) - 8} more" if len(silos) > 8 else "")
