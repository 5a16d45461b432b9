"""A clock that a test can move. TLS itself goes on reading the true time."""

import ctypes
import sys
from contextlib import contextmanager

from benchmarks.harness.simulated_time import SimulatedClock

HOUR, DAY = 3600, 86400


class SettableClock(SimulatedClock):
    def __init__(self):
        super().__init__(ctypes.c_double(0))
        self._error, self._wrong_in = 0, None

    def advance(self, seconds):
        """Let time pass for every party, and wake whatever waits for it."""
        self.offset.value += seconds
        self.wake()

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
        return super().time() + (self._error if wrong else 0)


def _asking_module():
    frame = sys._getframe()
    while frame and not frame.f_globals["__name__"].startswith(
        ("rescind_coordinator", "rescind_silo")
    ):
        frame = frame.f_back
    return frame.f_globals["__name__"] if frame else ""
