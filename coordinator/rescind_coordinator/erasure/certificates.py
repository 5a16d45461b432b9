"""Writing the certificates of a sealed erasure, one for each request, and delivering them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime

from rescind_coordinator.erasure import runs
from rescind_coordinator.formats import format1
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.planning import pretrained
from rescind_coordinator.storage.runs import ErasureRun
from rescind_core import clock
from rescind_core.kinds.tasks import Purpose
from rescind_ledger.entries import repairs
from rescind_ledger.entries.certificate import (
    Certificate,
    Check,
    Download,
    Repair,
    assumption_of,
    guarantee_for,
    meaning_of,
    one_month_after,
)
from rescind_ledger.entries.chain import Record
from rescind_ledger.entries.coordinator import Downloaded, Summed
from rescind_ledger.entries.silo import Merged
from rescind_proto import pb
from rescind_proto.channel import BYTES_OF_LINES


def issue(job: JobContext, run: ErasureRun) -> None:
    """Save the run with its certificates. A later issue differs only in who has confirmed."""
    time, issued = clock.now(), _issued(job)
    earlier = (issued[id].entry for id in run.requests if id in issued)
    drafts = [one for one in earlier if isinstance(one, Certificate)] or _drafts(job, run, time)
    heads, certificates = run.seals.confirmations, []
    for draft in drafts:
        members = [silo for silo in job.approved.roster if silo not in draft.departed]
        confirmed = {silo: heads[silo] for silo in members if silo in heads}
        pending = tuple(silo for silo in members if silo not in confirmed)
        certificates.append(
            draft.model_copy(update={"confirmations": confirmed, "pending": pending})
        )
    job.store.save(run, *certificates, at=time)


async def deliver(job: JobContext) -> None:
    """Give each silo the certificates of its own requests, from which it writes the receipts."""
    for run in (run for run in job.requests.erasure_runs() if run.stage == "sealed"):
        due = (
            run.seals.confirmations.keys() - set(run.seals.receipts)
        ) & job.pool.connections.keys()
        issued = _issued(job) if due else {}
        for silo in sorted(due):
            for order in _deliveries(job, run, silo, issued):
                # Other jobs get their turn between the parts of a large batch.
                async with job.pool.open_session([silo], job.digest) as session:
                    await session.ask(pb.Command(certify=order), lambda *_: None)
                if session.dropped:
                    break
            else:
                run.seals.receipts.append(silo)
        if due:
            job.store.save(run)


def merged(job: JobContext, run: ErasureRun) -> Merged:
    """Return the layers and size of the run's adapter, as a silo's seal must state them."""
    return Merged(
        layers=tuple(run.progress.layers),
        adapter_weights=len(runs.adapter_of(job, run)) if run.progress.layers else 0,
        model_weights=job.model.layout.size,
    )


def _deliveries(
    job: JobContext, run: ErasureRun, silo: str, issued: Mapping[str, Record]
) -> Iterator[pb.Certify]:
    """Yield a silo's certificates in parts, each with the charges that show their run."""
    requests, by_shard = job.requests.erasures(), defaultdict[int | None, list[str]](list)
    for id in run.requests:
        entry = requests[id].entry
        if silo in requests[id].signed and (silo not in run.departed or silo == entry.erased_silo):
            place = entry.places.get(job.digest) if run.method == "sisa" else None
            by_shard[place[0] if place else None].append(issued[id].line)
    for shard, lines in by_shard.items():
        erasure, charges = runs.describe(job, run), _first_charges(job, run, shard)
        at_once = max(1, BYTES_OF_LINES // 2 // max(map(len, lines)))
        for start in range(0, len(lines), at_once):
            yield pb.Certify(lines=lines[start : start + at_once], erasure=erasure, charges=charges)


def _first_charges(job: JobContext, run: ErasureRun, shard: int | None) -> list[pb.Relayed]:
    """Return the silos' charges for the run's first sum, or for the first replay of one shard."""
    sums = [summed for _, summed in job.store.entries(Summed, job.digest)]
    named = [summed for summed in sums if summed.run == run.seed.hex()]
    for summed in named or filter(format1.may_belong_to_any_run, sums):
        if summed.purpose in (*repairs.ROUNDS, Purpose.SUBTRACTION):
            charges = {s: job.ledgers.record(s, head) for s, head in summed.charges.items()}
            openings = (getattr(record.entry, "opening", None) for record in charges.values())
            if shard is None or any(opening and opening.shard == shard for opening in openings):
                return [pb.Relayed(silo=silo, line=record.line) for silo, record in charges.items()]
    return []


def _issued(job: JobContext) -> dict[str, Record]:
    return {entry.request: record for record, entry in job.store.entries(Certificate, job.digest)}


def _drafts(job: JobContext, run: ErasureRun, time: datetime) -> Iterator[Certificate]:
    approved, requests, check = job.approved, job.requests.erasures(), (run.check or Check())
    bound, method, repair = approved.plan.bound, run.method or "none", _repair(job, run)
    trained_start = (
        pretrained.source_of_initial_weights(job.state_dir, job.digest) if repair else None
    )
    downloads = tuple(
        Download(by=download.by, model=download.model, at=record.time)
        for record, download in job.store.entries(Downloaded, job.digest)
    )
    for request in map(requests.__getitem__, run.requests):
        entry = request.entry
        unit = entry.unit if entry.scope == "person" else None
        guarantee = guarantee_for(
            entry.scope,
            method,
            private=bound is not None,
            withdrawn=run.model_after is None,
            trained_start=trained_start is not None,
        )
        yield Certificate(
            request=entry.request,
            job=job.row.name,
            job_digest=job.digest,
            scope=entry.scope,
            unit=unit,
            erased_class=entry.class_name,
            erased_silo=entry.erased_silo,
            departed=tuple(silo for silo in run.departed if silo != entry.erased_silo),
            signed_requests={silo: record.head for silo, record in request.signed.items()},
            method=method,
            guarantee=guarantee,
            bound=bound if guarantee == "certified" else None,
            meaning=meaning_of(guarantee, unit),
            assumption=assumption_of(approved.plan.allowances, approved.start),
            trained_start=trained_start,
            model_before=run.model_before,
            model_after=run.model_after,
            repair=repair,
            check=check.judged() if entry.erased_class else check.of_the_retained(),
            requested_at=request.filed_at,
            deadline=one_month_after(request.filed_at),
            sealed_at=time,
            confirmations={},
            pending=(),
            earlier_downloads=downloads,
        )


def _repair(job: JobContext, run: ErasureRun) -> Repair | None:
    if run.method is None:
        return None
    sharded = job.approved.spec.erasure.sharded
    shards = (
        {shard for shard, _ in runs.places_of(job, run)}
        if run.method == "sisa"
        else range(len(run.progress.shards))
    )
    return Repair(
        **dict(merged(job, run)),
        closed_outputs=tuple(
            c.name for c in runs.classes_of(job, run) if job.approved.outputs_of([c])
        ),
        rounds=run.progress.rounds,
        upload_bytes_per_round=round(run.progress.upload_bytes / (run.progress.rounds or 1)),
        download_bytes_per_round=round(run.progress.download_bytes / (run.progress.rounds or 1)),
        followed_by=run.progress.followed_by,
        replayed_shards=tuple(
            s for s in sorted(shards) if sharded and run.progress.shards[s]["round"]
        ),
        dropped_shards=tuple(
            s for s, progress in enumerate(run.progress.shards) if not progress["round"]
        ),
    )
