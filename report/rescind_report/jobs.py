"""The report on each job: who, why, and what leaves a silo."""

from collections.abc import Iterator, Mapping, Sequence

from rescind_core.kinds.tasks import Purpose
from rescind_learning.job.disclosure import caveats, disclosures
from rescind_learning.job.job import Job
from rescind_learning.spec.job_file import UNLIMITED_TRAININGS, Party
from rescind_ledger import wording
from rescind_ledger.entries.amendment import Amendment
from rescind_ledger.entries.certificate import Certificate, assumption_of
from rescind_ledger.entries.chain import Record
from rescind_ledger.entries.coordinator import (
    ENDINGS,
    AmendmentAdopted,
    Downloaded,
    Steered,
    Submitted,
    Summed,
)
from rescind_ledger.entries.silo import Amended, AmendmentApproved, Approved, Closed
from rescind_ledger.export import layout
from rescind_ledger.export.evidence import Evidence
from rescind_report import refreshes
from rescind_report.early_end import early_end
from rescind_report.pdf import Block

_UNSTATED = "Not stated"
_MOST_COLUMNS = 60
_AS_SUBMITTED = (
    "These numbers of silos are those of the job as it was submitted. An amendment sets a new "
    "threshold, and a silo's erasure can lower it."
)


def section(
    evidence: Evidence, jobs: Mapping[str, Job], labels: Mapping[str, str]
) -> Iterator[Block]:
    """`labels` has each job's name, by its digest."""
    yield Block(kind="section", text="Jobs")
    if not jobs:
        yield Block(kind="text", text="There is none in this period.")
    described: dict[object, str] = {}
    for digest, job in jobs.items():
        log = [r for r, e in evidence.logged(object) if getattr(e, "job_digest", "") == digest]
        amendments = list(_amendments(evidence, digest, log))
        yield Block(kind="subsection", text=labels[digest])
        facts = [*_facts(job), *_history(evidence, digest, job, log, labels)]
        facts += (("Amendment", _amendment(*one)) for one in amendments)
        yield Block(kind="facts", rows=[*facts, ("Digest", digest)])
        header = ("Party", "Organisation", "Declared role", "Its part")
        parties = _parties(evidence, digest, job, log, amendments)
        yield Block(kind="table", rows=[header, *parties], widths=(1, 1.3, 1, 2.2))
        released = tuple(disclosures(job))
        assumption = assumption_of(job.plan.allowances, job.start)
        risks = " ".join([*caveats(job), assumption or ""])
        if (like := described.setdefault((released, risks), digest)) == digest:
            header_ = ("What leaves a silo", "Protection", "Who can read it")
            yield Block(kind="table", rows=[header_, *released], widths=(1, 1, 1))
            yield Block(kind="text", text=risks)
        else:
            same = f"What leaves a silo, and who can read it, is as in the job {labels[like]}."
            yield Block(kind="text", text=same)
        if amendments or any(isinstance(r.entry, Certificate) and r.entry.erased_silo for r in log):
            yield Block(kind="text", text=_AS_SUBMITTED)
        yield from refreshes.table(log, evidence.selection)


def _facts(job: Job) -> Iterator[tuple[str, str]]:
    spec, bound, declared = job.spec, job.plan.bound, job.spec.governance
    yield "Purpose", declared.purpose or _UNSTATED
    yield "Legal basis", declared.legal_basis or _UNSTATED
    yield "Contact", declared.contact or _UNSTATED
    columns, outcome = spec.data.input_columns, ", ".join(spec.data.label_columns)
    more = f", and {len(columns) - _MOST_COLUMNS} more" if len(columns) > _MOST_COLUMNS else ""
    inputs = ", ".join(columns[:_MOST_COLUMNS]) + more or "images"
    yield (
        "Data",
        f"From the dataset {job.dataset}: {inputs}. The outcome: {outcome}.",
    )
    if groups := spec.evaluation.groups:
        yield "Quality is measured by", ", ".join(groups)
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


def _history(
    evidence: Evidence, digest: str, job: Job, log: Sequence[Record], labels: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    if job.replaces:
        name = labels.get(job.replaces, job.replaces)
        yield "Succeeds", f"{name}, which is retired once this job is in service"
    if evidence.log is None:
        return
    submitted = (one for _, one in evidence.log.entries(Submitted))
    if successors := [labels[one.job_digest] for one in submitted if one.replaces == digest]:
        yield "Submitted to succeed it", ", ".join(successors)
    for record in log:
        if isinstance(entry := record.entry, Steered) and entry.action in ENDINGS:
            by = f", by {entry.by}" if entry.by else ""
            ended = f"{record.time:%Y-%m-%d}{by}. That destroys the model."
            yield ENDINGS[entry.action].capitalize(), ended
    if early := early_end(job, [record.entry for record in log]):
        yield "Training", early
    taken = (
        (record.entry.by, record.time)
        for record in log
        if isinstance(record.entry, Downloaded) and evidence.selection.has_time(record.time)
    )
    yield "Model downloaded by", wording.downloads(taken) or "Nobody"


def _amendments(
    evidence: Evidence, digest: str, log: Sequence[Record]
) -> Iterator[tuple[Record, Amendment]]:
    """Yield each amendment that came into force. A silo's own export has them in its ledger."""
    if evidence.log:
        yield from ((r, r.entry.amendment) for r in log if isinstance(r.entry, AmendmentAdopted))
        return
    for silo in evidence.ledgers:
        approved = (entry.amendment for _, entry in evidence.recorded(silo, AmendmentApproved))
        known = {amendment.digest: amendment for amendment in approved}
        for record, amended in evidence.recorded(silo, Amended):
            if amended.job_digest == digest:
                yield record, known[amended.amendment]


def _amendment(record: Record, amendment: Amendment) -> str:
    return (
        f"{', '.join(amendment.joining)} joined on {record.time:%Y-%m-%d}, with the approval of "
        f"all {len(amendment.members)} members. The threshold became {amendment.threshold}. Its "
        f"digest: {amendment.digest}"
    )


def _parties(
    evidence: Evidence,
    digest: str,
    job: Job,
    log: Sequence[Record],
    amendments: Sequence[tuple[Record, Amendment]],
) -> Iterator[tuple[str, ...]]:
    declared, entries = job.spec.governance, [record.entry for record in log]

    def row(name: str, party: Party, answer: str) -> tuple[str, ...]:
        return name, party.name or _UNSTATED, party.role or _UNSTATED, answer

    rounds = [e for e in entries if isinstance(e, Summed) and e.purpose is Purpose.TRAINING]
    of_all = " of all trainings" * any(one.run for one in rounds)
    certificates = (entry for entry in entries if isinstance(entry, Certificate))
    erased = {c.erased_silo: c.first_sealed_at or c.sealed_at for c in certificates}
    joined = {silo: record.time for record, one in amendments for silo in one.joining}
    yield row("The coordinator", declared.coordinator, "")
    for silo in layout.rosters(log).get(digest) or [*job.roster, *joined]:
        answers = ["Not in this export"]
        if silo in evidence.ledgers:
            answers = [
                f"{getattr(entry, 'reason', 'approved').capitalize()} on {record.time:%Y-%m-%d}"
                for record, entry in evidence.recorded(silo, object)
                if isinstance(entry, Approved | Closed) and entry.job_digest == digest
            ]
        answers += [f"Joined on {joined[silo]:%Y-%m-%d}"] if silo in joined else []
        if rounds:
            own = sum(silo in one.charges for one in rounds)
            answers.append(f"In {own:,} of {len(rounds):,} rounds{of_all}")
        answers += [f"Erased on {erased[silo]:%Y-%m-%d}"] if silo in erased else []
        yield row(silo, declared.silos.get(silo, Party()), ". ".join(answers) or "None yet")
