"""A job's model versions: how each was made, and its scores on the holdout."""

from collections.abc import Sequence

from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.jobs.quality import measurements
from rescind_coordinator.status.views import Quality, Version
from rescind_core.quality import MAIN_FIGURES
from rescind_ledger.entries.chain import Entry
from rescind_ledger.entries.coordinator import ModelMade, Restricted
from rescind_ledger.wording import TITLES, capitalised, counted


def quality(job: JobContext, entries: Sequence[Entry]) -> tuple[str, list[Quality]]:
    """Return the name of the current model's main figure, and that figure for each model."""
    measured = measurements(entries) if job.row.model else []
    if not measured:
        return "Quality", []
    key = next(key for key in MAIN_FIGURES if key in measured[-1].figures)
    made = (entry for entry in entries if isinstance(entry, ModelMade))
    labels = {one.model: f"Erasure {one.erasure}" for one in measured if one.erasure}
    labels |= {one.model: f"Refresh {one.refresh}" for one in made if one.refresh}
    return capitalised(MAIN_FIGURES[key]), [
        Quality(label=labels.get(one.model, "Trained"), model=one.model, figure=figure)
        for one in measured
        if (figure := one.figures.get(key))
    ]


def versions(job: JobContext, *, held_back: bool) -> list[Version]:
    """Return the job's models, the oldest first. An erasure or a refresh withdraws all earlier."""
    found: list[Version] = []
    destroyed = 0
    for record, entry in job.store.entries(object, job.digest):
        if isinstance(entry, ModelMade) and entry.is_of_a_run:
            destroyed = len(found)
        if isinstance(entry, ModelMade | Restricted):
            made = Version(
                time=record.time, model=entry.model, made_by=_how(entry), state="replaced"
            )
            found.append(made)
    if not job.row.model or job.control.ending:
        destroyed = len(found)
    elif found:
        found[-1] = found[-1].model_copy(update={"state": "held back" if held_back else "current"})
    found[:destroyed] = [one.model_copy(update={"state": "withdrawn"}) for one in found[:destroyed]]
    return found


def _how(entry: ModelMade | Restricted) -> str:
    if isinstance(entry, Restricted):
        in_force = counted(len(entry.restrictions), "restriction")
        return f"Under {in_force}" if entry.restrictions else "No restriction any more"
    if entry.refresh:
        return f"Refresh {entry.refresh}, in {counted(entry.rounds, 'round')}"
    if entry.requests:
        return f"{counted(len(entry.requests), 'erasure')}, by {TITLES[entry.method or 'fused']}"
    if entry.run:
        return f"Retraining, in {counted(entry.rounds, 'round')}"
    return "A further round" if entry.parent else f"Training, in {counted(entry.rounds, 'round')}"
