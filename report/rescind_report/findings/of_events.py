"""The findings on jobs, models, silos and access."""

from collections.abc import Iterator

from rescind_ledger import certificate_text, wording
from rescind_ledger.entries.coordinator import (
    Acted,
    EndedEarly,
    Enrolled,
    Failed,
    ModelMade,
    RefreshBegun,
    RefreshChosen,
    RefreshHeld,
    RefreshStopped,
    Restored,
)
from rescind_ledger.entries.silo import Approved
from rescind_report.findings import kinds
from rescind_report.findings.kinds import Finding
from rescind_report.findings.of_requests import holders
from rescind_report.period import Period

_ACCESS = {"revoke-credential": "the credential", "remove-user": "the user"}


def findings(period: Period) -> Iterator[Finding]:
    """Yield what was still open at the period's end, and the events in the period."""
    found = [*_of_the_federation(period), *_of_silos(period)]
    for job in period.jobs:
        found += (
            *_of_training(period, job),
            *_of_refreshes(period, job),
            *_of_the_end(period, job),
        )
    return (one for one in found if one.kind.is_open or period.has(one.date))


def _of_the_federation(period: Period) -> Iterator[Finding]:
    for record, restored in period.evidence.logged(Restored):
        lost = f"its log lacks any entries that came after line {restored.lost_from - 1:,}"
        yield Finding(kinds.RESTORED, None, lost, record.time)
    for record, one in period.evidence.logged(Acted):
        if what := _ACCESS.get(one.action):
            subject = f"{what} {one.subject} (by {one.by})"
            yield Finding(kinds.ACCESS_REVOKED, None, subject, record.time)


def _of_silos(period: Period) -> Iterator[Finding]:
    silos = {one.silo for _, one in period.evidence.logged(Enrolled)}
    if period.whole.selection.job_digest:
        silos = {silo for job in period.jobs for silo in period.roster(job)}
    members = {job: period.members(job) for job in period.jobs if _has_model(period, job)}
    for record, one in period.evidence.logged(Acted):
        if one.action == "revoke" and (silo := one.subject) in silos:
            lasts = period.revoked.get(silo) == record.time
            again = None if lasts else "It was invited again"
            revoked = Finding(
                kinds.REVOKED, None, f"{silo} (by {one.by})", record.time, detail=again
            )
            jobs = [job for job in members if lasts and silo in members[job]]
            yield from [revoked._replace(kind=kinds.STILL_IN_MODEL, job=job) for job in jobs] or [
                revoked
            ]
    for silo, record, closed in period.closings():
        if closed.reason == "withdrawn":
            job = closed.job_digest
            is_out = period.is_destroyed(job) or (job, silo) in period.erased_silos
            advice = "Nothing: it was erased, or the model destroyed." if is_out else None
            yield Finding(kinds.WITHDREW, job, silo, record.time, advice=advice)


def _has_model(period: Period, job: str) -> bool:
    is_made = any(isinstance(record.entry, ModelMade) for record in period.log(job))
    return is_made and not period.is_destroyed(job)


def _of_training(period: Period, job: str) -> Iterator[Finding]:
    for record in period.log(job):
        match entry := record.entry:
            case EndedEarly():
                rounds = f"after {entry.rounds:,} of {entry.wanted:,} rounds. {entry.reason}"
                yield Finding(kinds.ENDED_EARLY, job, rounds, record.time)
            case Failed() if entry.spoiled_by:
                yield Finding(kinds.SPOILED, job, wording.some_of(entry.spoiled_by), record.time)


def _of_refreshes(period: Period, job: str) -> Iterator[Finding]:
    stopped, held = list[Finding](), None
    for record in period.log(job):
        match entry := record.entry:
            case RefreshHeld():
                held = Finding(kinds.REFRESH_HELD, job, entry.reason, record.time)
            case RefreshChosen() | RefreshBegun():
                held = None
            case RefreshStopped() if entry.outcome != "skipped":
                why = f"{entry.outcome}. {entry.reason}"
                stopped.append(Finding(kinds.REFRESH_STOPPED, job, why, record.time))
                held = None
            case ModelMade() if entry.refresh:
                yield from (one._replace(kind=kinds.REFRESH_OVERTAKEN) for one in stopped)
                stopped, held = [], None
    if period.is_destroyed(job):
        yield from (one._replace(kind=kinds.REFRESH_OVERTAKEN) for one in stopped)
    else:
        yield from filter(None, [*stopped, held])


def _of_the_end(period: Period, job: str) -> Iterator[Finding]:
    advice: str | None = "Ask the operator who had downloaded it."
    if period.whole.log:
        told = holders(by for by, _ in period.downloads(job))
        advice = f"Have their copies deleted: {told}." if told else "Nothing: nobody downloaded it."
    if one := period.withdrawals.get(job):
        why = f"no repair could erase {wording.subject_of(one)}"
        yield Finding(kinds.DESTROYED, job, why, one.sealed_at, one.request, advice)
    if job not in period.endings:
        return
    ending, time = period.endings[job]
    silos = [silo for silo in period.members(job) if _has_approved(period, silo, job)]
    if not silos:  # It never ran, so there was nothing to destroy.
        return
    if job not in period.withdrawals:
        yield Finding(kinds.DESTROYED, job, f"the job was {ending}", time, advice=advice)
    confirmed = {
        silo
        for silo, _, closed in period.closings()
        if closed.job_digest == job and certificate_text.ending_in(closed.reason)
    }
    if awaited := [silo for silo in silos if silo not in confirmed]:
        awaits = f"Awaits {wording.some_of(awaited)}"
        yield Finding(kinds.END_UNCONFIRMED, job, f"the job was {ending}", time, detail=awaits)


def _has_approved(period: Period, silo: str, job: str) -> bool:
    return any(isinstance(r.entry, Approved) for r in period.answers.get((job, silo), ()))
