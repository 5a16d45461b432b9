"""What differs in a coordinator's state of format 2 or 1."""

from rescind_learning.job.job import Job
from rescind_ledger.entries.chain import Record
from rescind_ledger.entries.coordinator import Restricted


def has_one_reserve(job: Job) -> bool:
    """Return whether all requests share one reserve, with no part for persons and restrictions."""
    return not any(allowance.secondary for allowance in job.plan.allowances.values())


def arrived_after(received: float, record: Record) -> bool:
    """Return whether a statement came after a log entry, by time: no log length was stored."""
    return received >= record.time.timestamp() + 1  # An entry's time is in whole seconds.


def closed_outputs_otherwise(entry: Restricted) -> bool:
    """Return whether the entry's digest is from an older way of closing a class's output."""
    return entry.format < 3
