"""Approving the jobs that a standing approval covers, with nobody there."""

import asyncio
import logging

from rescind_core.errors import RescindError
from rescind_silo.admin import inbox, standing
from rescind_silo.admin.actions import Administrator
from rescind_silo.client import rpc
from rescind_silo.storage.state_dir import StateDir

log = logging.getLogger(__name__)


class Approver:
    def __init__(self, state_dir: StateDir, address: str | None) -> None:
        self._silo, self._address = Administrator(state_dir), address

    async def approve_what_is_covered(self) -> None:
        """Go through the waiting jobs, the oldest first. Amendments are never looked at."""
        state_dir = self._silo.state_dir
        if not await asyncio.to_thread(standing.is_any_in_force, state_dir):
            return
        waiting = (await inbox.fetch(state_dir, self._address)).jobs
        async for digest, document in standing.documents(state_dir, waiting, self._address):
            if await asyncio.to_thread(self._approve, digest, document):
                log.info("approved the job %s by the standing approval", digest)
                await rpc.announce(state_dir, self._address)

    def _approve(self, digest: str, document: bytes) -> bool:
        try:
            return standing.approve_if_covered(self._silo, digest, document)
        except RescindError:
            log.warning("the job %s fails a check: `rescind silo approve` says why", digest)
            return False
