"""Who is connected, and waiting for enough of them."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from rescind_coordinator.bell import Bell
from rescind_coordinator.conversation import Conversation
from rescind_coordinator.link import Link


@dataclass(frozen=True, kw_only=True)
class Patience:
    """In seconds."""

    absence: float = 30
    """How long work that could go on without a silo still waits for it."""
    answer: float = 3600
    """How long a connected silo may take over one command, training included."""


class Switchboard:
    def __init__(self, patience: Patience) -> None:
        self.links: dict[str, Link] = {}
        self._patience = patience
        self._started = time.monotonic()
        self._left: dict[str, float] = {}
        self._changed = Bell()
        self._turn = asyncio.Lock()

    def connect(self, silo: str, link: Link) -> None:
        """A new connection replaces the old, which may be dead without anyone knowing."""
        if old := self.links.get(silo):
            old.close()
        self.links[silo] = link
        self._changed.ring()

    def disconnect(self, silo: str, link: Link) -> None:
        link.close()
        if self.links.get(silo) is link:
            del self.links[silo]
            self._left[silo] = time.monotonic()
            self._changed.ring()

    async def gather(
        self,
        silos: Collection[str],
        *,
        at_least: int,
        waiting: Callable[[int], None] = lambda present: None,
    ) -> None:
        """Wait for `at_least` silos however long it takes, and for the others a little."""
        while absent := [silo for silo in silos if silo not in self.links]:
            present, delay = len(silos) - len(absent), math.inf
            if present >= at_least:
                latest = max(self._left.get(silo, self._started) for silo in absent)
                if (delay := latest + self._patience.absence - time.monotonic()) <= 0:
                    return
            waiting(present)
            with suppress(TimeoutError):
                async with asyncio.timeout(None if math.isinf(delay) else delay):
                    await self._changed.next_ring.wait()

    @asynccontextmanager
    async def converse(self, silos: Collection[str], job: str = "") -> AsyncIterator[Conversation]:
        """Talk to these silos while all other jobs wait, as a silo does one thing at a time."""
        async with self._turn:
            links = {silo: self.links.get(silo) for silo in silos}
            yield Conversation(links, job=job, timeout=self._patience.answer)
