"""Who is connected, and waiting for enough of them."""

import asyncio
import math
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass

from rescind_coordinator.connections.connection import Connection
from rescind_coordinator.connections.notifier import Notifier
from rescind_coordinator.connections.session import Session
from rescind_core import clock

_LOOK_AGAIN_S = 1.0


@dataclass(frozen=True, kw_only=True)
class Timeouts:
    """Times are in seconds."""

    absence: float = 30
    """How long work that could go on without a silo still waits for it."""
    answer: float = 3600
    """How long a connected silo may take over one command, training included."""
    repair: float = 21 * 24 * 3600
    """How long after a request its erasure still waits for silos, before it ends without them."""
    gone: frozenset[str] = frozenset()
    """Silos that are known not to come, and are never waited for."""


class ConnectionPool:
    def __init__(self, timeouts: Timeouts) -> None:
        self.links: dict[str, Connection] = {}
        self.timeouts = timeouts
        self.session: Session | None = None
        self._started = clock.monotonic()
        self._left: dict[str, float] = {}
        self._replaced: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=4))
        self._changed = Notifier()
        self._turn = asyncio.Lock()

    def connect(self, silo: str, link: Connection) -> None:
        """A new connection replaces the old, which may be dead without anyone knowing."""
        if old := self.links.get(silo):
            old.close()
            self._replaced[silo].append(clock.monotonic())
        self.links[silo] = link
        self._changed.ring()

    def disconnect(self, silo: str, link: Connection) -> None:
        link.close()
        if self.links.get(silo) is link:
            del self.links[silo]
            self._left[silo] = clock.monotonic()
            self._changed.ring()

    def is_contested(self, silo: str) -> bool:
        times = self._replaced[silo]
        return len(times) == times.maxlen and clock.monotonic() - times[0] < 120

    def hang_up(self, silo: str) -> None:
        if link := self.links.get(silo):
            self.disconnect(silo, link)

    async def wait_for_returns(self, silos: Collection[str]) -> None:
        """Just after a start, give these the usual time to connect, and so to bring their news."""
        await self.gather(set(silos) - self._left.keys())

    async def gather(
        self,
        silos: Collection[str],
        *,
        at_least: Callable[[], int] = lambda: 0,
        waiting: Callable[[int], None] = lambda present: None,
        give_up: Callable[[], bool] = lambda: False,
    ) -> None:
        """Wait for `at_least` silos however long it takes, and for the others a little."""
        while absent := [silo for silo in silos if silo not in self.links]:
            present, delay = len(silos) - len(absent), _LOOK_AGAIN_S
            if present >= at_least():
                awaited = (silo for silo in absent if silo not in self.timeouts.gone)
                ends = (self._left.get(s, self._started) + self.timeouts.absence for s in awaited)
                delay = min(delay, max(ends, default=-math.inf) - clock.monotonic())
            if delay <= 0 or give_up():
                return
            waiting(present)
            await clock.wait(self._changed.next_ring, delay)

    @asynccontextmanager
    async def converse(self, silos: Collection[str], job: str = "") -> AsyncIterator[Session]:
        """Talk to these silos while all other jobs wait, as a silo does one thing at a time."""
        async with self._turn:
            links = {silo: self.links.get(silo) for silo in silos}
            self.session = Session(links, job=job, timeout=self.timeouts.answer)
            try:
                yield self.session
            finally:
                self.session = None
