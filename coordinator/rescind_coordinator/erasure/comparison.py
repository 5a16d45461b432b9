"""Whether a refreshed model is worse than the last, by more than chance would explain."""

from rescind_core.quality import MAIN_FIGURES
from rescind_ledger import wording
from rescind_ledger.entries.measurements import Evaluated

_MARGINS = 1.5  # Three deviations. Monthly refreshes would pass two by chance every other year.
_TOLERATED = 0.01
_TOLERATED_ERROR = 0.05  # For regression, as a share of the error before.


def how_worse(old: Evaluated | None, new: Evaluated | None) -> str | None:
    """Return a sentence on a figure that has got worse, or None if none has.

    Accuracy counts only where there is no AUROC, as it also depends on each model's threshold.
    """
    for key, name in MAIN_FIGURES.items():
        if (before := getattr(old, key, None)) and (after := getattr(new, key, None)):
            loss = after.minus(before) if key == "error" else before.minus(after)
            tolerated = _TOLERATED_ERROR * before.value if key == "error" else _TOLERATED
            if loss.value <= tolerated + _MARGINS * loss.margin:
                return None
            return (
                f"The refreshed model's {name} is {wording.figure(after)}, where that of the last "
                f"training was {wording.figure(before)}."
            )
    return None
