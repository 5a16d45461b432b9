"""What differs in a coordinator's state of format 1."""

from rescind_core.kinds.tasks import Purpose
from rescind_ledger.entries.coordinator import Summed


def may_belong_to_any_run(summed: Summed) -> bool:
    """Return whether this is an unlearning round that names no run, as none did in format 1."""
    return not summed.run and summed.purpose is Purpose.REPAIR
