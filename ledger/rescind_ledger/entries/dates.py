"""When a request was made, which starts the month until its deadline.

The silo's signed time counts, unless the log shows that its clock was wrong. The coordinator and
the verifier share this rule.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from rescind_ledger.entries.chain import Record
from rescind_ledger.entries.coordinator import Arrived, Submitted
from rescind_ledger.entries.head import CLOCK_TOLERANCE_S


class RequestDates:
    def __init__(self, log: Sequence[Record] = ()) -> None:
        self._read = 0
        self._submitted: dict[str, float] = {}
        self._arrivals: defaultdict[str, list[tuple[Arrived, float]]] = defaultdict(list)
        self.catch_up(log)

    def catch_up(self, log: Sequence[Record]) -> None:
        for record in log[self._read :]:
            if isinstance(entry := record.entry, Submitted):
                self._submitted.setdefault(entry.job_digest, record.time.timestamp())
            elif isinstance(entry, Arrived):
                self._arrivals[entry.silo].append((entry, record.time.timestamp()))
        self._read = len(log)

    def of(self, job_digest: str, silo: str, request: Record) -> datetime:
        """Return a request's time, corrected by how far the silo's clock was off when it arrived.

        A request must come after its job's submission and before its own arrival. If the time is
        outside that span, the time of arrival is used.
        """
        arrivals, line = self._arrivals[silo], request.head.seq
        place = bisect_left(arrivals, line, key=lambda one: one[0].head.seq)
        if place == len(arrivals) or arrivals[place][0].after >= line:
            return request.time
        (arrival, arrived_at), time = arrivals[place], request.time.timestamp()
        if abs(arrived_at - arrival.clock) > CLOCK_TOLERANCE_S:
            time += arrived_at - arrival.clock
        possible = self._submitted.get(job_digest, 0) - CLOCK_TOLERANCE_S <= time <= arrived_at
        return datetime.fromtimestamp(time if possible else arrived_at, UTC)
