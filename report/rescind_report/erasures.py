"""The report on erasures and restrictions."""

from collections import Counter
from collections.abc import Iterator, Mapping

from rescind_learning.job.job import Job
from rescind_ledger import certificate_text, wording
from rescind_ledger.entries.certificate import LIMITS, Certificate, one_month_after
from rescind_ledger.entries.dates import RequestDates
from rescind_ledger.entries.silo import Lifted, Requested, Restriction
from rescind_ledger.export.evidence import Evidence
from rescind_ledger.verify.verifier import open_requests
from rescind_report.pdf import Block

_MOST_LISTED = 20


def section(evidence: Evidence, jobs: Mapping[str, Job]) -> Iterator[Block]:
    yield Block(kind="section", text="Erasures")
    certificates = [certificate for _, certificate in evidence.certificates()]
    yield Block(
        kind="text",
        text=LIMITS.replace("This certificate", "A certificate")
        if certificates
        else "None was completed in this period.",
    )
    for group in wording.alike(certificates):
        subject = wording.subject_of(first := group[0], len(group))
        yield Block(kind="subsection", text=f"{first.job}: {subject}")
        ids = ", ".join(one.request for one in group[:_MOST_LISTED])
        more = f", and {len(group) - _MOST_LISTED:,} more in certificates/"
        listed = (
            "Requests" if len(group) > 1 else "Request",
            ids + more * (len(group) > _MOST_LISTED),
        )
        yield Block(kind="facts", rows=[*_facts(first), listed])
    if waiting := list(_open(evidence, jobs)):
        yield Block(kind="subsection", text="Requests with no certificate yet")
        header = ("Job", "Of", "Requested", "Deadline")
        yield Block(kind="table", rows=[header, *waiting], widths=(1.5, 2, 1, 1))
    if restricted := list(_with_counts(Counter(_restrictions(evidence, jobs)))):
        yield Block(kind="subsection", text="Restrictions")
        header = ("Silo", "Of", "Filed", "Ended")
        yield Block(kind="table", rows=[header, *restricted], widths=(1, 2, 1, 1.5))


def _facts(one: Certificate) -> Iterator[tuple[str, str]]:
    yield from ((name[0].upper() + name[1:], text) for name, text in certificate_text.facts(one))
    yield "What that means", " ".join(certificate_text.explanations(one))


def _open(evidence: Evidence, jobs: Mapping[str, Job]) -> Iterator[tuple[str, ...]]:
    until, rows = evidence.selection.until, Counter[tuple[str, ...]]()
    dates = RequestDates(evidence.log.records if evidence.log else ())
    for (job, _), (silo, record) in open_requests(evidence).items():
        request, filed = record.entry, dates.of(job, silo, record)
        if isinstance(request, Requested) and not (until and filed.date() > until):
            name = jobs[job].spec.name if job in jobs else "Unknown to the coordinator"
            subject = wording.subject(request.class_name, request.erased_silo, [silo], request.unit)
            rows[name, subject, f"{filed:%Y-%m-%d}", f"{one_month_after(filed):%Y-%m-%d}"] += 1
    return _with_counts(rows)


def _with_counts(rows: Counter[tuple[str, ...]]) -> Iterator[tuple[str, ...]]:
    """Yield each distinct row once, with its count after the subject in the second column."""
    for (first, subject, *rest), count in rows.items():
        yield first, subject + f" ({count:,} requests)" * (count > 1), *rest


def _restrictions(evidence: Evidence, jobs: Mapping[str, Job]) -> Iterator[tuple[str, ...]]:
    datasets, until = {job.dataset for job in jobs.values()}, evidence.selection.until
    for silo in evidence.ledgers:
        ends = {
            e.request: f"Lifted on {r.time:%Y-%m-%d}" for r, e in evidence.recorded(silo, Lifted)
        }
        erased = {e.request: r.time for r, e in evidence.recorded(silo, Requested)}
        for record, entry in evidence.recorded(silo, Restriction):
            if entry.dataset in datasets and not (until and record.time.date() > until):
                end = erased.get(entry.erasure)
                ended = ends.get(entry.request) or (end and f"Erased on {end:%Y-%m-%d}")
                named = wording.subject(entry.class_name, None, [silo], entry.unit)
                yield silo, named, f"{record.time:%Y-%m-%d}", ended or "In force"
