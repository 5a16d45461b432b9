"""What differs in a coordinator's state of format 2 or 1."""

from rescind_learning.job.job import Job
from rescind_ledger.entries.chain import Record
from rescind_ledger.entries.coordinator import Restricted


def has_one_reserve(job: Job) -> bool:
    """Return whether all requests share one reserve, with no part for persons and restrictions."""
    return not any(allowance.secondary for allowance in job.plan.allowances.values())


def arrived_after(received: float, record: Record) -> bool:
    """Order a statement and a log entry by time alone, as the log's length was not recorded."""
    return received >= record.time.timestamp() + 1  # An entry's time is in whole seconds.


def closed_outputs_otherwise(entry: Restricted) -> bool:
    """Return whether the entry names weights that closing an output no longer gives."""
    return entry.format < 3
