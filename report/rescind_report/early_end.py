"""The notice that a job's training stopped short of its rounds, and why."""

from collections.abc import Sequence

from rescind_learning.job.job import Job
from rescind_ledger.entries.chain import Entry
from rescind_ledger.entries.coordinator import EndedEarly, ModelMade


def rounds_trained(entries: Sequence[Entry]) -> int:
    return sum(e.rounds for e in entries if isinstance(e, ModelMade) and not e.requests)


def early_end(job: Job, entries: Sequence[Entry]) -> str | None:
    """Return the notice, or None if training ran to its end or has gone on since.

    `entries` are the job's own, from the log.
    """
    done, wanted = rounds_trained(entries), job.plan.rounds * job.plan.shards
    last = next((entry for entry in reversed(entries) if isinstance(entry, EndedEarly)), None)
    if last and last.rounds == done:
        return f"Training ended early, after {done} of {last.wanted} rounds. {last.reason}"
    if not last and 0 < done < wanted:  # Formats 1 and 2 logged no such entry.
        return f"Training ended early, after {done} of {wanted} rounds. The log does not say why."
    return None
