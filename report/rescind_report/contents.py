"""What the report says. Every figure in it comes from the export's signed files."""

from collections.abc import Iterator
from datetime import datetime

from rescind_ledger import wording
from rescind_ledger.entries.coordinator import Restored
from rescind_ledger.export.evidence import Evidence
from rescind_ledger.export.exported_chain import VerificationError
from rescind_ledger.export.naming import last_day
from rescind_ledger.verify.verifier import check_chains
from rescind_report import access, datasets, erasures, jobs, restrictions, results
from rescind_report.articles import ARTICLES
from rescind_report.findings.page import Findings
from rescind_report.pdf import Block
from rescind_report.period import RULE, Period

_PURPOSE = (
    "This report gives evidence. It does not declare anyone compliant with any law. It is made "
    "from the signed files beside it, which the command rescind verify checks without trusting "
    "the operator. The report itself is the exporter's summary: where they differ, the signed "
    "files count."
)


def contents(evidence: Evidence, time: datetime) -> Iterator[Block]:
    period = Period(evidence, time, evidence.selection.until)
    yield from _title(period)
    try:
        states, orphans = check_chains(evidence)
    except VerificationError as error:
        yield Block(kind="warning", text=f"{error.cause} So no more is reported here.")
        return
    findings = Findings.of(period)
    yield from findings.page()
    if gaps := " ".join(_gaps(period, orphans)):
        yield Block(kind="warning", text=gaps)
    yield Block(kind="section", text="Signers")
    yield Block(kind="text", text=_PURPOSE)
    yield Block(
        kind="text", text="Confirm each fingerprint with its party, and not with the operator."
    )
    yield Block(kind="facts", rows=list(_signers(period)))
    yield from jobs.section(period)
    yield from erasures.section(period)
    yield from restrictions.section(period)
    yield from datasets.section(period, states)
    yield from results.section(period)
    yield from access.section(period)
    yield Block(kind="section", text="Where this bears on the GDPR")
    yield Block(kind="table", rows=ARTICLES, widths=(1, 2.2, 1.8))
    yield from findings.in_full()


def _title(period: Period) -> Iterator[Block]:
    whole, time = period.whole, period.exported
    selection, maker = whole.selection, f"the silo {min(whole.ledgers, default='')}"
    jobs = f"all jobs of {maker}"
    if whole.exported:
        maker, job = f"{whole.exported.by}, at the coordinator", selection.job_digest
        jobs = f"the job {period.label(job)}" if job else "all jobs"
    last = last_day(selection, time.date())
    days = f"{selection.since} to {last}" if selection.since else f"until {last}"
    yield Block(kind="title", text=f"Privacy report on {jobs}, {days}")
    if selection.since:
        yield Block(kind="since", text=str(selection.since))
    rule = RULE + " Of later events, it says only what they have settled." * period.is_past
    rule += " A date with † is before the period." * bool(selection.since)
    yield Block(kind="text", text=f"Made on {time:%d %B %Y, %H:%M} UTC, by {maker}. {rule}")


def _gaps(period: Period, orphans: int) -> Iterator[str]:
    """Yield what the export may lack. A restore after the period can have lost entries in it."""
    whole = period.whole
    if whole.exported is None:
        yield "This is one silo's own export. It lacks the coordinator's log and the other ledgers."
        return
    if absent := whole.exported.absent:
        yield (
            "These silos gave no recent signature, so their ledgers may have more entries, and "
            f"requests among them: {wording.some_of(absent, 10)}."
        )
    silos = {silo for job in period.described for silo in period.roster(job)}
    if missing := sorted(silos - whole.ledgers.keys()):
        yield f"These silos have no ledger in this export: {wording.some_of(missing, 10)}."
    if any(whole.logged(Restored)):
        yield (
            "The coordinator has been restored from a backup. Its log may lack entries, downloads "
            f"among them. Charges for rounds that it lost: {orphans}."
        )


def _signers(period: Period) -> Iterator[tuple[str, str]]:
    whole = period.whole
    if whole.log:
        yield "The coordinator", whole.log.signer.fingerprint
    for silo, ledger in whole.ledgers.items():
        yield silo, ledger.signer.fingerprint
