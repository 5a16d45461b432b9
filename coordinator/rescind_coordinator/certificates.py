"""Writing the certificates of a sealed erasure, one for each request."""

from datetime import UTC, datetime

from rescind_coordinator import runs
from rescind_coordinator.active_job import ActiveJob
from rescind_coordinator.statements import Signed
from rescind_coordinator.tables import ErasureRow
from rescind_ledger.certificate import (
    MEANINGS,
    Certificate,
    Check,
    Download,
    Repair,
    assumption_of,
    guarantee_for,
    one_month_after,
)
from rescind_ledger.chain import Record
from rescind_ledger.coordinator_entries import Downloaded
from rescind_ledger.head import Head
from rescind_ledger.silo_entries import Requested
from rescind_proto import pb


def issue(job: ActiveJob, run: ErasureRow) -> list[Certificate]:
    """A later issue differs from the first only in who has confirmed."""
    issued, requests, certificates = _issued(job), job.requests(), []
    for id in run.requests:
        earlier = issued[id].entry if id in issued else None
        draft = earlier if isinstance(earlier, Certificate) else _draft(job, run, requests[id])
        members = [silo for silo in job.approved.roster if silo not in draft.departed]
        confirmed = {s: Head(**run.confirmations[s]) for s in members if s in run.confirmations}
        pending = tuple(silo for silo in members if silo not in confirmed)
        certificates.append(
            draft.model_copy(update={"confirmations": confirmed, "pending": pending})
        )
    return certificates


async def deliver(job: ActiveJob) -> None:
    """Give each silo the certificates of its own requests, from which it writes the receipts."""
    issued, requests = _issued(job), job.requests()
    for run in job.erasures():
        due = run.confirmations.keys() - set(run.receipts)
        if run.stage != "sealed" or not due & job.switchboard.links.keys():
            continue
        async with job.switchboard.converse(due, job.digest) as silos:
            for id in run.requests:
                for silo in requests[id].signed:
                    if silo not in run.departed or silo == requests[id].entry.erased_silo:
                        await silos.ask(
                            pb.Command(certify=issued[id].line), lambda *_: None, only=silo
                        )
        run.receipts += sorted(silos.present)
        job.store.save(run)


def _issued(job: ActiveJob) -> dict[str, Record]:
    return {entry.request: record for record, entry in job.store.entries(Certificate, job.digest)}


def _draft(job: ActiveJob, run: ErasureRow, request: Signed[Requested]) -> Certificate:
    entry, bound, method = request.entry, job.approved.plan.bound, run.method or "none"
    guarantee = guarantee_for(
        entry.scope, method, private=bound is not None, withdrawn=run.model_after is None
    )
    check = Check(**run.check)
    return Certificate(
        request=entry.request,
        job=job.row.name,
        job_digest=job.digest,
        scope=entry.scope,
        erased_class=entry.class_name,
        erased_silo=entry.erased_silo,
        departed=tuple(silo for silo in run.departed if silo != entry.erased_silo),
        signed_requests={silo: record.head for silo, record in request.signed.items()},
        method=method,
        guarantee=guarantee,
        bound=bound if guarantee == "certified" else None,
        meaning=MEANINGS[guarantee],
        assumption=assumption_of(job.approved.plan.allowances, job.approved.start),
        model_before=run.model_before,
        model_after=run.model_after,
        repair=_repair(job, run) if run.method else None,
        check=check.judged() if entry.erased_class else check.of_the_retained(),
        requested_at=request.filed_at,
        deadline=one_month_after(request.filed_at),
        sealed_at=datetime.now(UTC).replace(microsecond=0),
        confirmations={},
        pending=(),
        earlier_downloads=tuple(
            Download(by=download.by, model=download.model, at=record.time)
            for record, download in job.store.entries(Downloaded, job.digest)
        ),
    )


def _repair(job: ActiveJob, run: ErasureRow) -> Repair:
    sharded = job.approved.spec.erasure.sharded
    shards = (
        {shard for shard, _ in runs.places_of(job, run)}
        if run.method == "sisa"
        else range(len(run.shards))
    )
    return Repair(
        layers=tuple(run.layers),
        adapter_weights=len(runs.adapter_of(job, run)) if run.layers else 0,
        model_weights=job.network.size,
        closed_outputs=tuple(
            c.name for c in runs.classes_of(job, run) if job.approved.outputs_of([c])
        ),
        rounds=run.rounds,
        upload_bytes_per_round=round(run.upload_bytes / (run.rounds or 1)),
        download_bytes_per_round=round(run.download_bytes / (run.rounds or 1)),
        followed_by=run.followed_by,
        replayed_shards=tuple(s for s in sorted(shards) if sharded and run.shards[s]["round"]),
        dropped_shards=tuple(s for s, course in enumerate(run.shards) if not course["round"]),
    )
