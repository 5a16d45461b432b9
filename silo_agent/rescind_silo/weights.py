"""Getting the weights that a command names: from this silo's disk, or from the coordinator."""

import asyncio
from collections.abc import Sequence

from rescind_crypto.errors import ProtocolError
from rescind_crypto.hashing import content_digest
from rescind_proto import pb
from rescind_silo.authorisation import approved_job
from rescind_silo.home import Home
from rescind_silo.refusal import RefusalError
from rescind_silo.transfers import Transfers

_HEADER_BYTES, _ENTRY_BYTES = 1 << 16, 1 << 9


class JobWeights:
    def __init__(self, home: Home, transfers: Transfers, job_digest: str) -> None:
        with home.journal.open() as books:
            _, self.job = approved_job(home, books, job_digest)
            if books.is_cancelled(job_digest):
                raise RefusalError(pb.WITHDRAWN)
            self._destroyed = {d for seal, _ in books.seals[job_digest] for d in seal.destroyed}
        self._job_digest = job_digest
        self._home = home
        self._transfers = transfers
        self.checkpoints = home.checkpoints(job_digest)

    async def fetch(self, digests: Sequence[str], *, keep: bool) -> dict[str, bytes]:
        """With `keep`, these replace what the silo holds, so that it never holds more."""
        weights = {}
        for digest in digests:
            if digest in self._destroyed:
                raise ProtocolError("these weights were erased")
            held = await asyncio.to_thread(self.checkpoints.get, digest)
            weights[digest] = held or await self._download(digest, copies=self.job.plan.shards)
            if keep and not held:
                await asyncio.to_thread(self.checkpoints.put, weights[digest])
        if keep:
            await asyncio.to_thread(self.checkpoints.keep_only, digests)
        return weights

    async def fetch_start(self) -> None:
        """It comes once, with any frozen layers."""
        digest, starts = self.job.start, self._home.starts
        if digest and not await asyncio.to_thread(starts.get, digest):
            await asyncio.to_thread(starts.put, await self._download(digest, copies=1))

    async def _download(self, digest: str, *, copies: int) -> bytes:
        wanted = pb.WeightsRef(job=self._job_digest, digest=digest)
        state = (await asyncio.to_thread(self._home.outline, self.job)).module.state_dict()
        limit = copies * (_HEADER_BYTES + sum(t.nbytes + _ENTRY_BYTES for t in state.values()))
        pieces = await self._transfers.download_weights(wanted, limit=limit)
        data = await asyncio.to_thread(b"".join, pieces)
        if await asyncio.to_thread(content_digest, data) != digest:
            raise ProtocolError("the weights are not those that the task names")
        return data
