"""How long the coordinator has run, over all its starts. Setting the clock does not change it."""

import asyncio
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from rescind_core import clock
from rescind_core.private_files import write_private
from rescind_ledger.entries.head import CLOCK_TOLERANCE_S

_SAVE_EVERY_S = 60
_READINGS = 10


class Uptime:
    def __init__(self, folder: Path, *, at_least: float = 0) -> None:
        """Go on from the saved count, or from `at_least` if a restore has set that back."""
        self._path = folder / "uptime"
        with suppress(FileNotFoundError, ValueError):
            at_least = max(at_least, int(self._path.read_bytes()))
        self._zero = clock.monotonic() - at_least
        self._offsets = deque([_offset()], maxlen=_READINGS)

    @property
    def seconds(self) -> float:
        return clock.monotonic() - self._zero

    @property
    def clock_is_steady(self) -> bool:
        """Whether the wall clock has kept pace with this count over the last minutes."""
        return all(abs(_offset() - earlier) < CLOCK_TOLERANCE_S for earlier in self._offsets)

    @property
    def clock_is_proven(self) -> bool:
        """Whether the clock is steady, and has been read often enough since the start to tell."""
        return len(self._offsets) == _READINGS and self.clock_is_steady

    async def keep(self) -> NoReturn:
        """Save the count and read the wall clock, once a minute."""
        while True:
            await clock.sleep(_SAVE_EVERY_S)
            self._offsets.append(_offset())
            with suppress(OSError):  # What is not saved only makes requests wait longer.
                await asyncio.to_thread(write_private, self._path, b"%d" % self.seconds)


def _offset() -> float:
    return clock.time() - clock.monotonic()
