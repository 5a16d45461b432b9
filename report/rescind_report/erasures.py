"""The report on erasures and restrictions."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from rescind_learning.job.job import Job
from rescind_ledger import certificate_text, wording
from rescind_ledger.entries.certificate import LIMITS, Certificate, one_month_after
from rescind_ledger.entries.dates import RequestDates
from rescind_ledger.entries.silo import Lifted, Requested, Restriction
from rescind_ledger.export.evidence import Evidence
from rescind_ledger.verify.verifier import ended_jobs, open_requests
from rescind_report import runs
from rescind_report.pdf import Block

_HOW_TO_READ = (
    "A request has a certificate for each job that it concerns, in the folder certificates/. "
    "Below, the persons whom one run served share a row, as do successive persons for whom no "
    "repair ran. An erasure that a later run made exact, or ended, stands under that run. A "
    "download is listed once, and concerns all later erasures too. Unless a row says otherwise, "
    "every silo has confirmed that it destroyed the old weights. Figures are from the holdout, and "
    "a ± covers the privacy noise only."
)


def section(
    evidence: Evidence, jobs: Mapping[str, Job], labels: Mapping[str, str], time: datetime
) -> Iterator[Block]:
    """`labels` has each job's name, by its digest, and `time` is that of the export."""
    yield Block(kind="section", text="Erasures")
    if certificates := [certificate for _, certificate in evidence.certificates()]:
        yield from _completed(evidence, certificates, labels, time)
    else:
        yield Block(kind="text", text="None was completed in this period.")
    if waiting := list(_open(evidence, labels)):
        yield Block(kind="subsection", text="Requests with no certificate yet")
        header = ("Job", "Of", "Requested", "Deadline")
        yield Block(kind="table", rows=[header, *waiting], widths=(1.5, 2, 1, 1))
    if restricted := list(_with_counts(Counter(_restrictions(evidence, jobs)))):
        yield Block(kind="subsection", text="Restrictions")
        header = ("Silo", "Of", "Filed", "Ended")
        yield Block(kind="table", rows=[header, *restricted], widths=(1, 2, 1, 1.5))


def _completed(
    evidence: Evidence,
    certificates: Sequence[Certificate],
    labels: Mapping[str, str],
    time: datetime,
) -> Iterator[Block]:
    firsts = {
        (c.job_digest, c.request): c for _, c in evidence.logged(Certificate) if not c.supersedes
    }
    ended, by_job = ended_jobs(evidence), defaultdict[str, list[runs.Erasure]](list)
    for one in certificates:
        first = firsts.get((one.job_digest, one.request)) if one.supersedes else None
        overdue = one.is_overdue(time) and one.job_digest not in ended
        by_job[one.job_digest].append(runs.Erasure(one, first, overdue))
    erasures = [one for own in by_job.values() for one in own]
    yield Block(kind="facts", rows=list(_totals(erasures)))
    limits = LIMITS.replace("This certificate", "A certificate")
    yield from (Block(kind="text", text=text) for text in (_HOW_TO_READ, limits))
    yield Block(kind="subsection", text="What the guarantees mean")
    issues = [*certificates, *(one.first for one in erasures if one.first)]
    yield Block(kind="facts", rows=list(dict.fromkeys(_meanings(issues))))
    for job in filter(by_job.__contains__, labels):
        yield Block(kind="subsection", text=f"Erasures from {labels[job]}")
        own_issues = [one for one in issues if one.job_digest == job]
        if caveats := " ".join(dict.fromkeys(_caveats(own_issues))):
            yield Block(kind="text", text=caveats)
        yield runs.table(by_job[job])


def _totals(erasures: Sequence[runs.Erasure]) -> Iterator[tuple[str, str]]:
    latest = [one.latest for one in erasures]
    requests = wording.counted(len({one.request for one in latest}), "request")
    yield "Completed", f"{requests}, with {wording.counted(len(latest), 'certificate')}"
    guarantees = Counter(one.guarantee for one in latest)
    yield "Guarantees", ", ".join(f"{count:,} {name}" for name, count in guarantees.most_common())
    faults = {
        "Sealed after the deadline": sum(one.is_late for one in latest),
        "Sealed in time, but exact only after the deadline": sum(
            map(wording.is_exact_late, latest)
        ),
        "Due to be exact by now, and not": sum(one.overdue for one in erasures),
        "Not confirmed by every silo": sum(bool(one.pending) for one in latest),
    }
    yield "Delays", ". ".join(f"{name}: {count:,}" for name, count in faults.items()) + "."


def _meanings(certificates: Sequence[Certificate]) -> Iterator[tuple[str, str]]:
    for one in certificates:
        guess = wording.best_guess(one.bound, one.unit or "person") if one.bound else None
        yield certificate_text.guarantee(one), " ".join(filter(None, [one.meaning, guess]))
    for one in certificates:
        if not (one.repair or one.retired):
            yield "no repair", f"The method is {wording.method_of(one)}."


def _caveats(certificates: Sequence[Certificate]) -> Iterator[str]:
    """Yield what one job's guarantees assume or leave out."""
    for one in certificates:
        if one.bound:
            yield f"“Certified” is at ε = {one.bound.epsilon:g} and δ = {one.bound.delta:g}."
        if one.assumption:
            yield one.assumption
        if one.trained_start:
            yield wording.trained_start(one.trained_start)
        if one.carried_over:
            yield f"All that a refresh takes from before it: {'; '.join(one.carried_over)}."


def _open(evidence: Evidence, labels: Mapping[str, str]) -> Iterator[tuple[str, ...]]:
    until, rows = evidence.selection.until, Counter[tuple[str, ...]]()
    dates = RequestDates(evidence.log.records if evidence.log else ())
    for (job, _), (silo, record) in open_requests(evidence).items():
        request, filed = record.entry, dates.of(job, silo, record)
        if isinstance(request, Requested) and not (until and filed.date() > until):
            name = labels.get(job, "Unknown to the coordinator")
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
