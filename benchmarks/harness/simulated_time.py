"""A clock that several processes share, and that one of them moves forward."""

import asyncio
import ctypes
import math
import multiprocessing
from datetime import UTC, datetime
from types import SimpleNamespace

from rescind_coordinator import enrolment as coordinator_enrolment
from rescind_coordinator.auth import ca
from rescind_coordinator.rpc import server
from rescind_core import clock
from rescind_silo.client import enrolment as silo_enrolment

_DATING_CERTIFICATES = (ca, server, coordinator_enrolment, silo_enrolment)
"""These keep the true time, because TLS itself reads it."""


def new_offset() -> ctypes.c_double:
    """Return the seconds by which the clock is ahead, in memory that child processes can share."""
    return multiprocessing.get_context("spawn").RawValue(ctypes.c_double, 0)


class SimulatedClock(clock.SystemClock):
    """Runs at the true speed between its jumps, which move wall and monotonic time alike."""

    def __init__(self, offset: ctypes.c_double) -> None:
        self.offset = offset
        self._moved = asyncio.Event()

    def install(self) -> None:
        """Make this the clock of the product's code in this process."""
        true = clock.SystemClock()
        clock.source = self
        for module in _DATING_CERTIFICATES:
            module.clock = SimpleNamespace(
                time=true.time, now=lambda: datetime.fromtimestamp(int(true.time()), UTC)
            )

    def jump_to(self, moment: datetime) -> None:
        """Move the clock forward in every process. Each must then call `wake`."""
        self.offset.value += max(0, moment.timestamp() - self.time())

    def wake(self) -> None:
        """Have whatever waits in this process look at the time again."""
        moved, self._moved = self._moved, asyncio.Event()
        moved.set()

    def time(self) -> float:
        return super().time() + self.offset.value

    def monotonic(self) -> float:
        return super().monotonic() + self.offset.value

    async def wait(self, event: asyncio.Event, seconds: float) -> None:
        end = self.monotonic() + seconds
        while not event.is_set() and (left := end - self.monotonic()) > 0:
            waits = [asyncio.create_task(one.wait()) for one in (event, self._moved)]
            try:
                timeout = left if left < math.inf else None
                await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for wait in waits:
                    wait.cancel()
