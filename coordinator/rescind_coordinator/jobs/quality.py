"""Which of the holdout scores in a job's log belong to its current model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rescind_core.kinds.methods import METHODS
from rescind_core.quality import MAIN_FIGURES, Estimate
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.entries.chain import Entry
from rescind_ledger.entries.coordinator import ModelMade, Restricted
from rescind_ledger.entries.measurements import Evaluated


class Measured(NamedTuple):
    """A model's figures on the holdout."""

    model: str
    erasure: int
    """The number of the erasure that made the model, or 0 if training made it."""
    figures: dict[str, Estimate]
    """Those of `MAIN_FIGURES` that were measured, and are not lost in the noise."""


def measurements(entries: Sequence[Entry]) -> list[Measured]:
    """Return the figures since the last training or refresh, with the current model's last.

    If the current model was not measured, return none, since they would be taken for its own.
    """
    _, found, served = _follow(entries)
    measured = [one for one in found.values() if one.figures]
    if not any(one.model == served for one in measured):
        return []
    return sorted(measured, key=lambda one: one.model == served)


def all_measured(entries: Sequence[Entry]) -> list[Measured]:
    """Return the figures of every model that was measured, those of earlier trainings too."""
    earlier, found, _ = _follow(entries)
    return [one for one in (earlier | found).values() if one.figures]


def _follow(
    entries: Sequence[Entry],
) -> tuple[dict[str, Measured], dict[str, Measured], str | None]:
    """Return the figures by model, before and since the last training, and the current model."""
    earlier: dict[str, Measured] = {}
    found: dict[str, Measured] = {}
    evaluated: dict[str, Measured] = {}  # A refresh's model is evaluated before it is in service.
    calibrated: dict[str, str | None] = {}  # By model: the run whose evaluation calibrated it.
    erasures, latest, served = 0, None, None
    for entry in entries:
        match entry:
            case ModelMade():
                latest = served = entry.model
                erasures += bool(entry.requests)
                if (
                    entry.method
                    and METHODS[entry.method].exact
                    and calibrated.get(latest, entry.run) != entry.run
                ):
                    evaluated.pop(latest, None)  # The weights stay, and their calibration does not.
                    found.pop(latest, None)
                    earlier.pop(latest, None)
                if entry.refresh or not entry.requests:
                    earlier |= found
                    found = {latest: evaluated[latest]} if latest in evaluated else {}
            case Restricted():
                served = entry.model
            case Evaluated(model=model, on="holdout"):
                known = {key: getattr(entry, key) for key in MAIN_FIGURES}
                own = _measured(model, found[model].erasure if model in found else 0, known)
                if entry.is_fitted:
                    calibrated[model], evaluated[model] = entry.run, own
                evaluated.setdefault(model, own)
                if model in (latest, served) and not (model in found and not found[model].erasure):
                    found[model] = own
            case Certificate(model_after=str(model), check=check) if model == latest:
                known = {key: getattr(check, f"{key}_after", None) for key in MAIN_FIGURES}
                known["accuracy"] = check.retained_after
                after = evaluated.get(model) or _measured(model, 0, known)
                found.setdefault(model, after._replace(erasure=erasures))
    return earlier, found, served


def _measured(model: str, erasure: int, known: Mapping[str, Estimate | None]) -> Measured:
    figures = {key: Estimate(value=e.value, margin=e.margin) for key, e in known.items() if e}
    return Measured(model, erasure, figures)
