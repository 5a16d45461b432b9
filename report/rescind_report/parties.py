"""The parties of one job: their declared roles, their approvals, and the amendments."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from rescind_core.kinds.tasks import Purpose
from rescind_learning.spec.job_file import Party
from rescind_ledger.entries.amendment import Amendment
from rescind_ledger.entries.coordinator import AmendmentAdopted, AmendmentProposed, Summed
from rescind_ledger.entries.silo import Amended, AmendmentApproved, Approved, Closed, Closing
from rescind_report.pdf import Block
from rescind_report.period import Period

UNSTATED = "Not stated"
_CLOSINGS: Mapping[Closing, str] = {
    "refused": "Refused",
    "withdrawn": "Withdrew",
    "cancelled": "Confirmed the cancellation",
    "retired": "Confirmed the retirement",
}


def amendments(period: Period, digest: str) -> list[tuple[datetime, Amendment]]:
    """Return each amendment that came into force. A silo's own export has them in its ledger."""
    evidence = period.evidence
    if evidence.log:
        log = period.log(digest)
        return [(r.time, r.entry.amendment) for r in log if isinstance(r.entry, AmendmentAdopted)]
    (silo,) = evidence.ledgers
    approved = (entry.amendment for _, entry in evidence.recorded(silo, AmendmentApproved))
    known = {amendment.digest: amendment for amendment in approved}
    adopted = evidence.recorded(silo, Amended)
    return [(r.time, known[one.amendment]) for r, one in adopted if one.job_digest == digest]


def amendment_facts(period: Period, digest: str) -> Iterator[tuple[str, str]]:
    for time, one in (adopted := amendments(period, digest)):
        yield (
            "Amendment",
            f"{', '.join(one.joining)} joined on {time:%Y-%m-%d}, with the approval of all "
            f"{len(one.members)} members. The threshold became {one.threshold}. Its digest: "
            f"{one.digest}",
        )
    joined = {silo for _, one in adopted for silo in one.joining}
    proposed = {
        record.entry.amendment.joining: record.time
        for record in period.log(digest)
        if isinstance(record.entry, AmendmentProposed) and period.has(record.time)
    }
    for silos, time in proposed.items():
        if not joined.issuperset(silos):
            yield (
                "Proposed amendment",
                f"To add {', '.join(silos)}, on {time:%Y-%m-%d}. It has not come into force.",
            )


def table(period: Period, digest: str) -> Block:
    declared, log = period.jobs[digest].spec.governance, period.log(digest)
    sums = (record.entry for record in log if isinstance(record.entry, Summed))
    rounds = [one for one in sums if one.purpose is Purpose.TRAINING]
    joined = {silo: time for time, one in amendments(period, digest) for silo in one.joining}

    def row(name: str, party: Party, part: Sequence[str]) -> tuple[str, ...]:
        return name, party.name or UNSTATED, party.role or UNSTATED, ". ".join(part)

    rows = [row("The coordinator", declared.coordinator, ())]
    for silo in dict.fromkeys([*period.roster(digest), *joined]):
        part = list(_answers(period, digest, silo))
        events = {
            "Joined": joined.get(silo),
            "Erased": period.erased_silos.get((digest, silo)),
            "Revoked": None if period.is_destroyed(digest) else period.revoked.get(silo),
        }
        part += (f"{event} on {time:%Y-%m-%d}" for event, time in events.items() if time)
        if rounds:
            own, of_all = sum(silo in one.charges for one in rounds), any(r.run for r in rounds)
            part.append(f"In {own:,} of {len(rounds):,} rounds{' of all trainings' * of_all}")
        rows.append(row(silo, declared.silos.get(silo, Party()), part or ["None yet"]))
    header = ("Party", "Organisation", "Declared role", "Its part")
    return Block(kind="table", rows=[header, *rows], widths=(1, 1.3, 1, 2.2))


def _answers(period: Period, digest: str, silo: str) -> Iterator[str]:
    if silo not in period.evidence.ledgers:
        yield "Not in this export"
    for record in period.answers.get((digest, silo), ()):
        match entry := record.entry:
            case Approved():
                how = ", by a standing approval" * entry.standing
                yield f"Approved on {record.time:%Y-%m-%d}{how}"
            case Closed():
                yield f"{_CLOSINGS[entry.reason]} on {record.time:%Y-%m-%d}"
