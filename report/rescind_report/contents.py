"""What the report says. Every figure in it comes from the export's signed files."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from rescind_learning.job.job import Job
from rescind_ledger import wording
from rescind_ledger.entries.coordinator import Restored, Submitted
from rescind_ledger.export import layout
from rescind_ledger.export.evidence import Evidence
from rescind_ledger.export.exported_chain import VerificationError
from rescind_ledger.verify.verifier import check_chains
from rescind_report import datasets, erasures, jobs, results
from rescind_report.articles import ARTICLES
from rescind_report.pdf import Block

_PURPOSE = (
    "This report gives evidence. It does not declare anyone compliant with any law. It is made "
    "from the signed files beside it, which the command rescind verify checks without trusting "
    "the operator. The report itself is the exporter's summary: where they differ, the signed "
    "files count."
)


def contents(evidence: Evidence, time: datetime) -> Iterator[Block]:
    later = {
        job.job_digest
        for record, job in evidence.logged(Submitted)
        if evidence.selection.until and record.time.date() > evidence.selection.until
    }
    parsed = {d: Job.model_validate_json(j) for d, j in evidence.jobs.items() if d not in later}
    names = {digest: job.spec.name for digest, job in parsed.items()}
    if evidence.log:  # It also has the jobs that are not selected, such as a successor.
        names = {job.job_digest: job.job for _, job in evidence.log.entries(Submitted)}
    labels = wording.job_labels(names)
    yield Block(kind="title", text="Privacy report")
    yield Block(kind="facts", rows=_scope(evidence, [labels[job] for job in parsed], time))
    yield Block(kind="text", text=_PURPOSE)
    try:
        states, orphans = check_chains(evidence)
    except VerificationError as error:
        yield Block(kind="warning", text=f"{error.cause} So no more is reported here.")
        return
    yield from (Block(kind="warning", text=text) for text in _gaps(evidence, parsed, orphans))
    yield Block(kind="section", text="Parties")
    yield Block(
        kind="text", text="Confirm each fingerprint with its party, and not with the operator."
    )
    yield Block(kind="facts", rows=list(_signers(evidence)))
    yield from jobs.section(evidence, parsed, labels)
    yield from results.section(evidence, parsed, labels)
    yield from datasets.section(evidence, states, parsed)
    yield from erasures.section(evidence, parsed, labels, time)
    yield Block(kind="section", text="Where this bears on the GDPR")
    yield Block(kind="table", rows=ARTICLES, widths=(1, 2.2, 1.8))


def _scope(evidence: Evidence, names: Sequence[str], time: datetime) -> Sequence[Sequence[str]]:
    selection, exported = evidence.selection, evidence.exported
    maker = (
        f"{exported.by}, at the coordinator" if exported else f"the silo {min(evidence.ledgers)}"
    )
    return (
        ("Made", f"{time:%d %B %Y, %H:%M} UTC, by {maker}"),
        ("Jobs", ", ".join(names) or "None"),
        ("Period", f"From {selection.since or 'the start'} to {selection.until or 'the export'}"),
    )


def _gaps(evidence: Evidence, parsed: Mapping[str, Job], orphans: int) -> Iterator[str]:
    if evidence.exported is None:
        yield "This is one silo's own export. It lacks the coordinator's log and the other ledgers."
        return
    if absent := evidence.exported.absent:
        yield (
            "These silos gave no recent signature, so their ledgers may have later entries: "
            f"{', '.join(absent)}."
        )
    rosters = layout.rosters([record for record, _ in evidence.logged(object)])
    if missing := {silo for job in parsed for silo in rosters[job]} - evidence.ledgers.keys():
        yield f"These silos have no ledger in this export: {', '.join(sorted(missing))}."
    if restores := [record.time for record, _ in evidence.logged(Restored)]:
        yield (
            f"The coordinator was restored from a backup, last on {restores[-1]:%d %B %Y}. Its log "
            f"may lack entries, downloads among them. Charges for rounds that it lost: {orphans}."
        )


def _signers(evidence: Evidence) -> Iterator[tuple[str, str]]:
    if evidence.log:
        yield "The coordinator", evidence.log.signer.fingerprint
    yield from ((silo, ledger.signer.fingerprint) for silo, ledger in evidence.ledgers.items())
