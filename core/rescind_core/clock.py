"""The single source of time. Tests replace `source`, and no setting can."""

import asyncio
import math
import time as system
from contextlib import suppress
from datetime import UTC, datetime


class SystemClock:
    def time(self) -> float:
        return system.time()

    def monotonic(self) -> float:
        return system.monotonic()

    async def wait(self, event: asyncio.Event, seconds: float) -> None:
        # Python 3.11's `wait_for` swallows a cancellation that comes together with the event.
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds if seconds < math.inf else None):
                await event.wait()


source = SystemClock()


def time() -> float:
    """Return the seconds since 1970. This is the wall clock, which can jump or be wrong."""
    return source.time()


def now() -> datetime:
    """Return the time in UTC, in whole seconds, as entries and certificates are dated."""
    return datetime.fromtimestamp(int(time()), UTC)


def monotonic() -> float:
    """Return seconds that only ever go forward, for measuring how long something takes."""
    return source.monotonic()


async def wait(event: asyncio.Event, seconds: float) -> None:
    """Return when the event is set, or after `seconds` at the latest."""
    await source.wait(event, seconds)


async def sleep(seconds: float) -> None:
    await wait(asyncio.Event(), seconds)
