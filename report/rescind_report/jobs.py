"""The report on each job: who, why, and what leaves a silo."""

from collections.abc import Iterator

from rescind_learning.job.disclosure import caveats, disclosures
from rescind_learning.job.job import Job
from rescind_learning.spec.job_file import UNLIMITED_TRAININGS
from rescind_ledger import wording
from rescind_ledger.entries.certificate import assumption_of
from rescind_ledger.entries.coordinator import ENDINGS, ModelMade, Steered, Submitted
from rescind_ledger.entries.silo import Requested
from rescind_report import parties, refreshes, restrictions
from rescind_report.early_end import early_end
from rescind_report.parties import UNSTATED
from rescind_report.pdf import Block
from rescind_report.period import Period

_MOST_COLUMNS = 60
_AS_SUBMITTED = (
    "These numbers of silos are those of the job as it was submitted. An amendment sets a new "
    "threshold, and a silo's erasure can lower it."
)


def section(period: Period) -> Iterator[Block]:
    yield Block(kind="section", text="Jobs")
    if not period.described:
        yield Block(kind="text", text="There is none in this period.")
    if ended := [period.label(job) for job in period.jobs if job not in period.described]:
        left_out = f"These had ended before the period, and are left out: {', '.join(ended)}."
        yield Block(kind="text", text=left_out)
    first_with: dict[object, str] = {}
    restricted = [one for one in restrictions.held(period) if one.is_applied]
    for digest, job in period.described.items():
        yield Block(kind="subsection", text=period.label(digest))
        facts = [
            *_facts(job),
            *_history(period, digest),
            *_closed_outputs(period, digest, restricted),
            *parties.amendment_facts(period, digest),
            ("Digest", digest),
        ]
        yield Block(kind="facts", rows=facts)
        yield parties.table(period, digest)
        released = tuple(disclosures(job))
        risks = " ".join([*caveats(job), assumption_of(job.plan.allowances, job.start) or ""])
        if (like := first_with.setdefault((released, risks), digest)) == digest:
            header = ("What leaves a silo", "Protection", "Who can read it")
            yield Block(kind="table", rows=[header, *released], widths=(1, 1, 1))
            yield Block(kind="text", text=risks)
        else:
            same = (
                f"What leaves a silo, and who can read it, is as in the job {period.label(like)}."
            )
            yield Block(kind="text", text=same)
        if parties.amendments(period, digest) or period.members(digest) != period.roster(digest):
            yield Block(kind="text", text=_AS_SUBMITTED)
        yield from refreshes.table(period, digest)


def _facts(job: Job) -> Iterator[tuple[str, str]]:
    spec, bound, declared = job.spec, job.plan.bound, job.spec.governance
    yield "Purpose", declared.purpose or UNSTATED
    yield "Legal basis", declared.legal_basis or UNSTATED
    yield "Contact", declared.contact or UNSTATED
    columns, outcome = spec.data.input_columns, ", ".join(spec.data.label_columns)
    more = f", and {len(columns) - _MOST_COLUMNS} more" if len(columns) > _MOST_COLUMNS else ""
    inputs = ", ".join(columns[:_MOST_COLUMNS]) + more or "images"
    yield (
        "Data",
        f"From the dataset {job.dataset}: {inputs}. The outcome: {outcome}.",
    )
    if groups := spec.evaluation.groups:
        yield "Groups that are compared", ", ".join(groups)
    yield "The job's budget", f"ε = {bound.epsilon:g}, δ = {bound.delta:g}" if bound else "None"
    if spec.refresh:
        text = (
            f"The model is trained again from the start every {spec.refresh.every_days:g} days if "
            "anything is new, and sooner for an erasure or if the operator asks."
        )
        if spec.trainings != UNLIMITED_TRAININGS:
            text += f" A person is in at most {wording.counted(spec.trainings or 1, 'training')}"
            text += ", and the job's budget covers them all." if bound else "."
        yield "Refreshes", text


def _history(period: Period, digest: str) -> Iterator[tuple[str, str]]:
    job, log, whole_log = period.jobs[digest], period.log(digest), period.evidence.log
    if job.replaces:
        yield "Succeeds", f"{period.label(job.replaces)}, which retires once this job is in service"
    for record in log:
        match entry := record.entry:
            case Submitted():
                yield "Submitted", f"{record.time:%Y-%m-%d}" + f", by {entry.by}" * bool(entry.by)
            case Steered() if entry.action in ENDINGS:
                by = f", by {entry.by}" * bool(entry.by)
                yield ENDINGS[entry.action].capitalize(), f"{record.time:%Y-%m-%d}{by}"
    if model := _model(period, digest):
        yield "Model", model
    if whole_log is None:
        return
    submitted = (one for _, one in whole_log.entries(Submitted))
    if successors := [period.label(one.job_digest) for one in submitted if one.replaces == digest]:
        yield "Submitted to succeed it", ", ".join(successors)
    if early := early_end(job, [record.entry for record in log]):
        yield "Training", early
    taken = period.downloads(digest)
    during = wording.downloads(one for one in taken if period.has(one[1]))
    if before := wording.downloads(one for one in taken if not period.has(one[1])):
        during = f"In the period: {during or 'nobody'}. Before it: {before}."
    yield "Model downloaded by", during or "Nobody"


def _model(period: Period, digest: str) -> str | None:
    """Return what had become of a job's model by the end, or None if the export cannot tell."""
    if not period.jobs[digest].spec.trains:
        return "None: the job only releases statistics."
    if one := period.withdrawals.get(digest):
        subject = wording.subject_of(one)
        return f"Destroyed on {one.sealed_at:%Y-%m-%d}, as no repair could erase {subject}."
    if digest in period.endings:
        ending, time = period.endings[digest]
        return f"None since {time:%Y-%m-%d}: the job was {ending}, which destroys its weights."
    if made := [record for record in period.log(digest) if isinstance(record.entry, ModelMade)]:
        return (
            f"First made on {made[0].time:%Y-%m-%d}, and last changed on {made[-1].time:%Y-%m-%d}."
        )
    return "None yet." if period.evidence.log else None


def _closed_outputs(
    period: Period, digest: str, restricted: list[restrictions.Held]
) -> Iterator[tuple[str, str]]:
    """Yield the classes that the model is barred from predicting, and why."""
    job, evidence = period.jobs[digest], period.evidence
    closed = {
        one.erased_class: f"erased on {sealed.first_sealed_at or sealed.sealed_at:%Y-%m-%d}"
        for silo in evidence.ledgers
        for _, one in evidence.recorded(silo, Requested)
        if (sealed := period.certificates.get((digest, one.request)))
    }
    for held in (one for one in restricted if one.job == digest):
        closed[held.entry.erased_class] = f"restricted on {held.filed:%Y-%m-%d}"
    told = [f"{one.name!r} ({why})" for one, why in closed.items() if one and job.outputs_of([one])]
    if told and job.spec.trains and not period.is_destroyed(digest):
        yield "Closed outputs", f"The model never predicts {', '.join(told)}."
