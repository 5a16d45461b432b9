"""The report on each job: who, why, and what leaves a silo."""

from collections.abc import Iterator, Mapping

from rescind_core.kinds.tasks import Purpose
from rescind_learning.job.disclosure import caveats, disclosures
from rescind_learning.job.job import Job
from rescind_learning.spec.job_file import Party
from rescind_ledger.entries.certificate import Certificate, assumption_of
from rescind_ledger.entries.coordinator import Downloaded, Steered, Summed
from rescind_ledger.entries.silo import Approved, Closed
from rescind_ledger.export.evidence import Evidence
from rescind_report.early_end import early_end
from rescind_report.pdf import Block

_UNSTATED = "Not stated"
_MOST_COLUMNS = 60


def section(evidence: Evidence, jobs: Mapping[str, Job]) -> Iterator[Block]:
    yield Block(kind="section", text="Jobs")
    if not jobs:
        yield Block(kind="text", text="There is none in this period.")
    for digest, job in jobs.items():
        yield Block(kind="subsection", text=job.spec.name)
        yield Block(kind="facts", rows=list(_facts(evidence, digest, job)))
        header = ("Party", "Organisation", "Declared role", "Its part")
        yield Block(
            kind="table", rows=[header, *_parties(evidence, digest, job)], widths=(1, 1.5, 1, 1.2)
        )
        header_ = ("What leaves a silo", "Protection", "Who can read it")
        yield Block(kind="table", rows=[header_, *disclosures(job)], widths=(1, 1, 1))
        assumption = assumption_of(job.plan.allowances, job.start)
        yield Block(kind="text", text=" ".join([*caveats(job), assumption or ""]))


def _facts(evidence: Evidence, digest: str, job: Job) -> Iterator[tuple[str, str]]:
    spec, bound, declared = job.spec, job.plan.bound, job.spec.governance
    yield "Purpose", declared.purpose or _UNSTATED
    yield "Legal basis", declared.legal_basis or _UNSTATED
    yield "Contact", declared.contact or _UNSTATED
    columns = list(spec.data.input_columns)
    more = f", and {len(columns) - _MOST_COLUMNS} more" if len(columns) > _MOST_COLUMNS else ""
    inputs = ", ".join(columns[:_MOST_COLUMNS]) + more or "images"
    yield (
        "Data",
        f"From the dataset {job.dataset}: {inputs}. The outcome: {spec.data.label_column}.",
    )
    yield "The job's budget", f"ε = {bound.epsilon:g}, δ = {bound.delta:g}" if bound else "None"
    for record, steered in evidence.logged(Steered):
        if (steered.job_digest, steered.action) == (digest, "cancel"):
            yield "Cancelled", f"{record.time:%Y-%m-%d}. That destroys the model."
    if evidence.log:
        own = [
            r.entry for r in evidence.log.records if getattr(r.entry, "job_digest", "") == digest
        ]
        if early := early_end(job, own):
            yield "Training", early
        taken = {
            f"{download.by} on {record.time:%Y-%m-%d}": None
            for record, download in evidence.logged(Downloaded)
            if download.job_digest == digest and evidence.selection.has_time(record.time)
        }
        yield "Model downloaded by", "; ".join(taken) or "Nobody"
    yield "Digest", digest


def _parties(evidence: Evidence, digest: str, job: Job) -> Iterator[tuple[str, ...]]:
    declared = job.spec.governance

    def row(name: str, party: Party, answer: str) -> tuple[str, ...]:
        return name, party.name or _UNSTATED, party.role or _UNSTATED, answer

    sums = (summed for _, summed in evidence.logged(Summed) if summed.job_digest == digest)
    rounds = [summed for summed in sums if summed.purpose is Purpose.TRAINING]
    erased = {
        c.erased_silo: c.sealed_at
        for _, c in evidence.logged(Certificate)
        if c.job_digest == digest
    }
    yield row("The coordinator", declared.coordinator, "")
    for silo in job.roster:
        answers = ["Not in this export"]
        if silo in evidence.ledgers:
            answers = [
                f"{getattr(entry, 'reason', 'approved').capitalize()} on {record.time:%Y-%m-%d}"
                for record, entry in evidence.recorded(silo, object)
                if isinstance(entry, Approved | Closed) and entry.job_digest == digest
            ]
        if rounds:
            answers.append(
                f"In {sum(silo in one.charges for one in rounds)} of {len(rounds)} rounds"
            )
        answers += [f"Erased on {erased[silo]:%Y-%m-%d}"] if silo in erased else []
        yield row(silo, declared.silos.get(silo, Party()), ". ".join(answers) or "None yet")
