"""Which of the holdout scores in a job's log belong to its current model."""

from collections.abc import Sequence
from typing import NamedTuple

from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.entries.chain import Entry
from rescind_ledger.entries.coordinator import Estimate, Evaluated, ModelMade, Restricted


class Measured(NamedTuple):
    """A model's figures on the holdout. Each is None if it was not measured, or lost in noise."""

    model: str
    erasure: int
    """The number of the erasure that made the model, or 0 if training made it."""
    accuracy: Estimate | None
    error: Estimate | None
    auroc: Estimate | None = None


def measurements(entries: Sequence[Entry]) -> list[Measured]:
    """Return the figures since the last training or refresh, with the current model's last.

    If the current model was not measured, return none, since they would be taken for its own.
    """
    found: dict[str, Measured] = {}
    evaluated: dict[str, Measured] = {}  # A refresh's model is evaluated before it is in service.
    erasures, latest, served = 0, None, None
    for entry in entries:
        match entry:
            case ModelMade():
                latest = served = entry.model
                erasures += bool(entry.requests)
                if entry.refresh or not entry.requests:
                    found = {latest: evaluated[latest]} if latest in evaluated else {}
            case Restricted():
                served = entry.model
            case Evaluated(model=model):
                evaluated[model] = Measured(model, 0, entry.accuracy, entry.error, entry.auroc)
                if model == latest:
                    found[model] = evaluated[model]
            case Certificate(model_after=str(model), check=check) if model == latest:
                after = Measured(model, erasures, check.retained_after, check.error_after)
                found.setdefault(model, after)
    measured = [one for one in found.values() if one.accuracy or one.error or one.auroc]
    return measured if measured and measured[-1].model == served else []
