"""A clock that a test can move. TLS itself goes on reading the true time."""

import asyncio
import math
import sys
from contextlib import contextmanager

from rescind_core.clock import SystemClock

HOUR, DAY = 3600, 86400


class SettableClock(SystemClock):
    def __init__(self):
        self._passed, self._error, self._wrong_in = 0, 0, None
        self._moved = asyncio.Event()

    def advance(self, seconds):
        """Let time pass for every party, and wake whatever waits for it."""
        self._passed += seconds
        moved, self._moved = self._moved, asyncio.Event()
        moved.set()

    @contextmanager
    def wrong_by(self, seconds, only_in=None):
        """Set the date wrongly: everywhere, or for the daemons' code under one package."""
        self._error, self._wrong_in = seconds, only_in
        try:
            yield
        finally:
            self._error = 0

    def time(self):
        wrong = self._error and _asking_module().startswith(self._wrong_in or "")
        return super().time() + self._passed + (self._error if wrong else 0)

    def monotonic(self):
        return super().monotonic() + self._passed

    async def wait(self, event, seconds):
        end = self.monotonic() + seconds
        while not event.is_set() and (left := end - self.monotonic()) > 0:
            waits = [asyncio.create_task(one.wait()) for one in (event, self._moved)]
            try:
                timeout = left if left < math.inf else None
                await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for wait in waits:
                    wait.cancel()


def _asking_module():
    frame = sys._getframe()
    while frame and not frame.f_globals["__name__"].startswith(
        ("rescind_coordinator", "rescind_silo")
    ):
        frame = frame.f_back
    return frame.f_globals["__name__"] if frame else ""
