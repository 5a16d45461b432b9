"""What users did, from the log."""

from collections.abc import Iterator, Mapping

from rescind_coordinator.status.views import Activity
from rescind_coordinator.storage.store import Store
from rescind_ledger.entries import coordinator as entries
from rescind_ledger.entries.chain import Entry
from rescind_ledger.entries.measurements import EvaluationRequested, ProbeSupplied
from rescind_ledger.wording import subject


def activity(store: Store, jobs: Mapping[str, str]) -> Iterator[Activity]:
    """Yield what users did, the newest first. `jobs` has each job's name, by its digest."""
    for record in reversed(store.log):
        if by := getattr(record.entry, "by", None):
            job = jobs.get(getattr(record.entry, "job_digest", ""), "")
            yield Activity(time=record.time, by=by, what=_what(record.entry, job))


def _what(entry: Entry, job: str) -> str:
    match entry:
        case entries.Acted():
            return ": ".join(filter(None, [entry.action.replace("-", " "), entry.subject]))
        case entries.Steered():
            return f"{entry.action}: {job}"
        case entries.RefreshRequested():
            return f"ask for a refresh: {job}"
        case EvaluationRequested():
            return f"ask for an evaluation{' on new persons' * entry.new_persons}: {job}"
        case ProbeSupplied():
            return f"{'supply' if entry.digest else 'remove'} the probe {entry.name}: {job}"
        case entries.RefreshChosen():
            return f"keep the {entry.keep} model after a refresh: {job}"
        case entries.AmendmentProposed():
            return f"propose to add {', '.join(entry.amendment.joining)}: {job}"
        case entries.Proposed():
            named = subject(entry.erased_class, entry.erased_silo, entry.silos)
            return f"propose to {entry.action}: {named}, in {job}"
    return ": ".join(filter(None, [entry.kind, job]))
