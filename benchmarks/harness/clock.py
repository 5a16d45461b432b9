"""Measure the CPU time of each party, where several share a process.

Flower's environment imports this module too.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

COORDINATOR, NOBODY = "coordinator", "nobody"


class Clock:
    def __init__(self) -> None:
        self.seconds: defaultdict[object, float] = defaultdict(float)
        self._party: object = NOBODY
        self._since = time.process_time()

    @contextmanager
    def running(self, party: object) -> Iterator[None]:
        """Count the block's CPU time towards this party, except that of any nested block."""
        outer = self._switch(party)
        try:
            yield
        finally:
            self._switch(outer)

    def _switch(self, party: object) -> object:
        now, outer = time.process_time(), self._party
        self.seconds[outer] += now - self._since
        self._party, self._since = party, now
        return outer
