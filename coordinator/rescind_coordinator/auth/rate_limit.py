"""A rate limit for each of many callers: a burst, and then a steady rate."""

from collections.abc import Hashable

from rescind_core import clock

_MANY = 10_000


class RateLimit:
    def __init__(self, *, burst: int, per_second: float) -> None:
        self._interval, self._window = 1 / per_second, burst / per_second
        self._rested_at: dict[Hashable, float] = {}

    def admits(self, caller: Hashable) -> bool:
        now = clock.monotonic()
        if len(self._rested_at) > _MANY:
            self._rested_at = {c: at for c, at in self._rested_at.items() if at > now}
        rested_at = max(now, self._rested_at.get(caller, now)) + self._interval
        if admitted := rested_at - now <= self._window + 1e-6:
            self._rested_at[caller] = rested_at
        return admitted

    def refund(self, caller: Hashable) -> None:
        if caller in self._rested_at:
            self._rested_at[caller] -= self._interval
