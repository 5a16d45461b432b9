"""The notice that a job's training stopped short of its rounds, and why."""

from collections.abc import Sequence

from rescind_learning.job.job import Job
from rescind_ledger.entries.chain import Entry
from rescind_ledger.entries.coordinator import EndedEarly, ModelMade, RefreshBegun


def rounds_trained(entries: Sequence[Entry]) -> int:
    """Return the rounds of the training that the model comes from: the first, or a refresh."""
    rounds = 0
    for made in (entry for entry in entries if isinstance(entry, ModelMade)):
        again = made.refresh or (made.run and not made.requests)
        rounds = made.rounds if again else rounds + made.rounds * (not made.is_of_a_run)
    return rounds


def early_end(job: Job, entries: Sequence[Entry]) -> str | None:
    """Return the notice, or None if training ran to its end or has gone on since.

    `entries` are the job's own, from the log.
    """
    done, wanted = rounds_trained(entries), job.plan.rounds * job.plan.shards
    last = next((e for e in reversed(_of_the_model(entries)) if isinstance(e, EndedEarly)), None)
    if last and last.rounds == done:
        return f"Training ended early, after {done} of {last.wanted} rounds. {last.reason}"
    if not last and 0 < done < wanted:  # Formats 1 and 2 logged no such entry.
        return f"Training ended early, after {done} of {wanted} rounds. The log does not say why."
    return None


def _of_the_model(entries: Sequence[Entry]) -> Sequence[Entry]:
    """Return the entries from the start of the model's training until that of the next."""
    number = max((e.refresh or 0 for e in entries if isinstance(e, ModelMade)), default=0)
    starts = {e.number: place for place, e in enumerate(entries) if isinstance(e, RefreshBegun)}
    later = (place for other, place in starts.items() if other > number)
    return entries[starts.get(number, 0) : min(later, default=None)]
