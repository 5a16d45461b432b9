"""What differs in a coordinator's state of format 1."""

from rescind_core.kinds.tasks import Purpose
from rescind_ledger.entries.coordinator import Summed


def may_belong_to_any_run(summed: Summed) -> bool:
    """Return whether this is a round of repair from before sums named their run."""
    return not summed.run and summed.purpose is Purpose.REPAIR
