"""The report's one rule for periods. Every section reads the export through a `Period`.

That holds nothing that was signed after the period, so no section can show it. Of what came
before, a section lists an event only if `has` its time, and what still held whenever it began.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime
from functools import cached_property

from rescind_learning.job.job import Job
from rescind_ledger import certificate_text, wording
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.entries.chain import Record
from rescind_ledger.entries.coordinator import ENDINGS, Acted, Downloaded, Steered, Submitted
from rescind_ledger.entries.dates import RequestDates
from rescind_ledger.entries.silo import Approved, Closed, Ending
from rescind_ledger.export import layout
from rescind_ledger.export.evidence import Evidence

RULE = (
    "Every section lists what happened in the period, and shows what still held at its end, "
    "whenever that began. Totals count from the very start. Days are in UTC."
)


class Period:
    def __init__(self, whole: Evidence, exported: datetime, until: date | None) -> None:
        self.whole, self.exported, self.since = whole, exported, whole.selection.since
        self.evidence, self.end = whole, exported
        if until and until < exported.date():
            self.evidence = whole.until(until)
            self.end = datetime.combine(until, datetime.max.time(), UTC)
        self.jobs = {d: Job.model_validate_json(job) for d, job in self.evidence.jobs.items()}
        """The selected jobs that had been submitted by the end, by digest."""
        self.dates = RequestDates(whole.log.records if whole.log else ())

    @property
    def is_past(self) -> bool:
        """Whether it ended before the export was made."""
        return self.end < self.exported

    def has(self, time: datetime) -> bool:
        """Return whether something in `evidence` happened in the period, and not before it."""
        return self.since is None or self.since <= time.date()

    def label(self, job: str) -> str:
        return self._labels.get(job, "a job that the coordinator does not know")

    def log(self, job: str) -> list[Record]:
        return self._logs[job]

    @cached_property
    def described(self) -> dict[str, Job]:
        """The jobs that the report describes: all but those that had ended before the period."""
        ended = {job for job, (_, time) in self.endings.items() if not self.has(time)}
        ended.discard(self.whole.selection.job_digest or "")
        return {digest: job for digest, job in self.jobs.items() if digest not in ended}

    @cached_property
    def certificates(self) -> dict[tuple[str, str], Certificate]:
        """Each certificate's last issue until the end, by its job and request."""
        return {(c.job_digest, c.request): c for _, c in self.evidence.logged(Certificate)}

    @cached_property
    def endings(self) -> dict[str, tuple[Ending, datetime]]:
        """How and when each job was cancelled or retired."""
        if self.evidence.log:
            steered = ((r, e) for r, e in self.evidence.logged(Steered) if e.action in ENDINGS)
            return {e.job_digest: (ENDINGS[e.action], r.time) for r, e in steered}
        return {
            closed.job_digest: (ending, record.time)
            for _, record, closed in self.closings()
            if (ending := certificate_text.ending_in(closed.reason))
        }

    @cached_property
    def withdrawals(self) -> dict[str, Certificate]:
        """By job: the certificate of the erasure that could be served only by destroying it."""
        found = [
            one
            for _, one in self.evidence.logged(Certificate)
            if one.model_before and not (one.model_after or one.retired or one.supersedes)
        ]
        # The last one counts: the earliest, and of one run's requests a class or a silo.
        found.sort(key=lambda one: (one.sealed_at, one.scope == "person"), reverse=True)
        return {one.job_digest: one for one in found}

    def is_destroyed(self, job: str, by: datetime | None = None) -> bool:
        """Return whether a job had ended or lost its model, by some time or else by the end."""
        times = [self.endings[job][1]] if job in self.endings else []
        times += [self.withdrawals[job].sealed_at] if job in self.withdrawals else []
        return any(by is None or time <= by for time in times)

    @cached_property
    def answers(self) -> Mapping[tuple[str, str], list[Record]]:
        """By job and silo: its approval, and what ended its part."""
        found = defaultdict[tuple[str, str], list[Record]](list)
        for silo in self.evidence.ledgers:
            for record, entry in self.evidence.recorded(silo, object):
                if isinstance(entry, Approved | Closed):
                    found[entry.job_digest, silo].append(record)
        return dict(found)

    def closings(self) -> Iterator[tuple[str, Record, Closed]]:
        for (_, silo), records in self.answers.items():
            yield from ((silo, r, r.entry) for r in records if isinstance(r.entry, Closed))

    def roster(self, job: str) -> list[str]:
        """Return every silo that had been in a job."""
        return self._rosters.get(job) or list(self.jobs[job].roster)

    def members(self, job: str) -> list[str]:
        """Return the silos that were in a job at the end, and had not been erased from it."""
        return [silo for silo in self.roster(job) if (job, silo) not in self.erased_silos]

    @cached_property
    def erased_silos(self) -> dict[tuple[str, str], datetime]:
        return {
            (one.job_digest, one.erased_silo): one.first_sealed_at or one.sealed_at
            for one in self.certificates.values()
            if one.erased_silo
        }

    @cached_property
    def revoked(self) -> dict[str, datetime]:
        """The silos that were revoked and not invited again, and when."""
        found = {}
        for record, one in self.evidence.logged(Acted):
            if one.action == "revoke" and one.subject:
                found[one.subject] = record.time
            elif one.action == "invite":
                found.pop(one.subject or "", None)
        return found

    def downloads(self, job: str) -> list[tuple[str, datetime]]:
        """Return who took a job's model, and when. A copy outlives the period it was taken in."""
        return [(r.entry.by, r.time) for r in self.log(job) if isinstance(r.entry, Downloaded)]

    @cached_property
    def _logs(self) -> defaultdict[str, list[Record]]:
        logs = defaultdict[str, list[Record]](list)
        for record, entry in self.evidence.logged(object):
            logs[getattr(entry, "job_digest", "")].append(record)
        return logs

    @cached_property
    def _rosters(self) -> Mapping[str, list[str]]:
        return layout.rosters(self.evidence.log.records if self.evidence.log else ())

    @cached_property
    def _labels(self) -> Mapping[str, str]:
        names = {digest: job.spec.name for digest, job in self.jobs.items()}
        if self.whole.log:  # It also has the jobs that are not selected, such as a successor.
            names = {job.job_digest: job.job for _, job in self.whole.log.entries(Submitted)}
        return wording.job_labels(names)
