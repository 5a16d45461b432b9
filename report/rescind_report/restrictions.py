"""The report on restrictions (GDPR Art. 18), each with the job whose model it changes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from rescind_ledger import wording
from rescind_ledger.entries.binding import binds, starts_binding
from rescind_ledger.entries.chain import Record
from rescind_ledger.entries.coordinator import Restricted, Restricting
from rescind_ledger.entries.silo import Lifted, Requested, Restriction
from rescind_report import requests
from rescind_report.pdf import Block
from rescind_report.period import Period

_MEANING = (
    "A restriction is no erasure. The silo stops using the data, but the model from before is "
    "kept, so that the restriction can be lifted. An adapter is a correction laid over that model."
)


class Held(NamedTuple):
    """One restriction, as it stood in one job."""

    job: str | None
    """None if no model holds its data. The silo keeps the data out of later jobs all the same."""
    entry: Restriction
    subject: str
    filed: datetime
    state: str
    ended: datetime | None = None
    is_applied: bool = False
    """Whether the model in service has it."""
    unsigned: Sequence[str] = ()
    """The silos whose signature it still needs."""


def section(period: Period) -> Iterator[Block]:
    listed = [
        (
            period.label(one.job) if one.job else "None with a model",
            (one.subject, f"{one.filed:%Y-%m-%d}", one.state),
            one.entry.request,
        )
        for one in held(period)
        if one.ended is None or period.has(one.ended)
    ]
    yield Block(kind="section", text="Restrictions")
    if not listed:
        yield Block(kind="text", text="None was in force in this period.")
        return
    yield Block(kind="text", text=_MEANING)
    rows = [("Job", "Of", "Filed", "State"), *requests.rows(listed)]
    yield Block(kind="table", rows=rows, widths=(1.3, 1.3, 0.9, 3.2))


def held(period: Period) -> list[Held]:
    """Return every restriction that had been filed by the end, once for each of its jobs."""
    evidence = period.evidence
    signers = defaultdict[tuple[str | None, str], dict[str, tuple[Record, Restriction]]](dict)
    ends: dict[tuple[str, str, type], datetime] = {}
    for silo in evidence.ledgers:
        starts: dict[str, Record] = {}
        for record, entry in evidence.recorded(silo, object):
            if starts_binding(entry):
                starts.setdefault(getattr(entry, "job_digest", ""), record)
            elif isinstance(entry, Lifted | Requested):
                ends.setdefault((silo, entry.request, type(entry)), record.time)
            elif isinstance(entry, Restriction):
                for job in _jobs_of(period, record, starts):
                    signers[job, entry.request][silo] = record, entry
    latest = {one.job_digest: one for _, one in evidence.logged(Restricted)}
    applied = {(job, r.request): r for job, one in latest.items() for r in one.restrictions}
    return [
        _held(period, job, signed, ends, applied.get((job or "", id)))
        for (job, id), signed in signers.items()
    ]


def _jobs_of(period: Period, filed: Record, starts: Mapping[str, Record]) -> list[str | None]:
    bound = [job for job, start in starts.items() if binds(filed, start) and job in period.jobs]
    jobs: list[str | None] = [job for job in bound if not period.is_destroyed(job, by=filed.time)]
    stands_alone = all(map(period.is_destroyed, bound)) and not period.whole.selection.job_digest
    return [*jobs, None] if stands_alone else jobs


def _held(
    period: Period,
    job: str | None,
    signed: Mapping[str, tuple[Record, Restriction]],
    ends: Mapping[tuple[str, str, type], datetime],
    applied: Restricting | None,
) -> Held:
    _, entry = next(iter(signed.values()))
    filed = min(period.dates.of(job or "", silo, record) for silo, (record, _) in signed.items())
    one = Held(job, entry, wording.subject(entry.class_name, None, signed, entry.unit), filed, "")
    remaining = [silo for silo in signed if (job, silo) not in period.erased_silos]
    endings = []
    for how, id, kind in (
        ("Lifted", entry.request, Lifted),
        ("Turned into a request for erasure", entry.erasure, Requested),
    ):
        times = [time for silo in remaining if (time := ends.get((silo, id, kind)))]
        endings += [(max(times), how)] if times and len(times) == len(remaining) else []
    if job and not remaining:
        endings.append(
            (max(period.erased_silos[job, silo] for silo in signed), "Its silo was erased")
        )
    if job in period.endings:
        endings.append((period.endings[job][1], f"The job was {period.endings[job][0]}"))
    if job in period.withdrawals:
        endings.append((period.withdrawals[job].sealed_at, "The model was destroyed"))
    if endings:
        time, how = min(endings)
        return one._replace(state=f"{how} on {time:%Y-%m-%d}", ended=time)
    if job is None or period.whole.log is None or not period.jobs[job].spec.trains:
        return one._replace(state=f"In force at {wording.some_of(remaining)}")
    if applied:
        return one._replace(state=_in_force(period, job, entry, applied), is_applied=True)
    unsigned = [silo for silo in period.members(job) if silo not in signed and entry.erased_class]
    awaits = f": it awaits the signature of {wording.some_of(unsigned)}" * bool(unsigned)
    return one._replace(state=f"Not yet applied to the model{awaits}", unsigned=unsigned)


def _in_force(period: Period, job: str, entry: Restriction, applied: Restricting) -> str:
    how = "under an adapter" if applied.repaired else "with no adapter"
    if entry.erased_class and period.jobs[job].outputs_of([entry.erased_class]):
        return f"In force, {how}. The class's output is closed"
    return f"In force, {how}" + ", so the model is unchanged" * (not applied.repaired)
