"""Sealing an erasure: every party destroys the old weights, and the certificates are issued."""

import asyncio
from collections.abc import Mapping

from rescind_coordinator import certificates
from rescind_coordinator.active_job import ActiveJob
from rescind_coordinator.tables import ErasureRow
from rescind_crypto.errors import ProtocolError
from rescind_ledger.chain import read_record
from rescind_ledger.silo_entries import Sealed
from rescind_proto import pb


async def seal(job: ActiveJob, run: ErasureRow) -> None:
    job.report("sealing")
    await job.gather(at_least=0)
    await _order(job, run, behind=await catch_up(job))
    # Only now, because each silo fetches the adapter's last values to merge them itself.
    await asyncio.to_thread(job.checkpoints.keep_only, [run.model_after])
    run.stage = "sealed"
    job.store.save(run, *certificates.issue(job, run))


async def catch_up(job: ActiveJob) -> dict[str, str]:
    """Bring silos the seals that they missed, in order. Return who is still behind, and why.

    Those must get no newer weights, for the older seal would later destroy them.
    """
    behind: dict[str, str] = {}
    for run in job.erasures():
        if run.stage == "sealed":
            confirmed = len(run.confirmations)
            behind |= await _order(job, run, behind)
            if len(run.confirmations) > confirmed:
                job.store.save(run, *certificates.issue(job, run))
    return behind


async def _order(job: ActiveJob, run: ErasureRow, behind: Mapping[str, str]) -> dict[str, str]:
    """Order the seal from all who owe it and are not behind. Return who failed, and why."""
    if not (pending := job.approved.roster.keys() - run.confirmations.keys() - behind.keys()):
        return {}

    def take(silo: str, reply: pb.Reply) -> None:
        record = read_record(reply.statement, job.approved.identities[silo])
        done, ordered = record.entry, (job.digest, tuple(run.requests), run.model_after)
        if not isinstance(done, Sealed) or (done.job_digest, done.requests, done.model) != ordered:
            raise ProtocolError("the confirmation is not for this seal")
        run.confirmations[silo] = record.head.model_dump()
        job.store.witness({silo: record.head})

    order = pb.Seal(erasure=job.describe(run), model=run.model_after or "")
    if run.rounds and run.model_before and run.adapter and job.checkpoints.get(run.adapter):
        order.base = run.model_before
    async with job.switchboard.converse(pending, job.digest) as silos:
        await silos.ask(pb.Command(seal=order), take)
    return silos.dropped
