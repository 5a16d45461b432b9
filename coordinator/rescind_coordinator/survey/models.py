"""A job's models: how each came to be, and how good it was measured to be."""

from collections.abc import Iterator

from rescind_coordinator.active_job import ActiveJob
from rescind_coordinator.standing import Quality, Version
from rescind_ledger.certificate import Certificate
from rescind_ledger.coordinator_entries import Evaluated, ModelMade, Restricted
from rescind_ledger.words import METHODS, counted


def quality(job: ActiveJob) -> Iterator[Quality]:
    """Each figure costs budget, so there is one after training and one after each repair."""
    for _, evaluated in job.store.entries(Evaluated, job.digest):
        if figure := evaluated.accuracy or evaluated.error:
            yield Quality(label="Trained", figure=figure)
    checks = {
        c.model_after: c.check for _, c in job.store.entries(Certificate, job.digest) if c.repair
    }
    for number, check in enumerate(checks.values(), start=1):
        if figure := check.retained_after or check.error_after:
            yield Quality(label=f"Erasure {number}", figure=figure)


def versions(job: ActiveJob, *, held_back: bool) -> list[Version]:
    """A model is withdrawn once an erasure has followed it, and its weights are then destroyed."""
    found: list[Version] = []
    for record, entry in job.store.entries(object, job.digest):
        if isinstance(entry, ModelMade) and entry.requests:
            found = [version.model_copy(update={"state": "withdrawn"}) for version in found]
        if isinstance(entry, ModelMade | Restricted):
            made = Version(
                time=record.time, model=entry.model, made_by=_how(entry), state="replaced"
            )
            found.append(made)
    if not job.row.model or job.steering.cancelled:
        return [version.model_copy(update={"state": "withdrawn"}) for version in found]
    if found:
        found[-1] = found[-1].model_copy(update={"state": "held back" if held_back else "current"})
    return found


def _how(entry: ModelMade | Restricted) -> str:
    if isinstance(entry, Restricted):
        in_force = counted(len(entry.restrictions), "restriction")
        return f"Under {in_force}" if entry.restrictions else "No restriction any more"
    if entry.requests:
        return f"{counted(len(entry.requests), 'erasure')}, by {METHODS[entry.method or 'fused']}"
    return "A further round" if entry.parent else f"Training, in {counted(entry.rounds, 'round')}"
