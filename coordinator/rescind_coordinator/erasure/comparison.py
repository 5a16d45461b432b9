"""Whether a refreshed model is worse than the last, by more than chance would explain."""

import math

from rescind_ledger import wording
from rescind_ledger.entries.coordinator import Evaluated

_DEVIATIONS = 3  # Monthly refreshes would pass two deviations by chance every other year.
_TOLERATED = 0.01
_TOLERATED_ERROR = 0.05  # For regression, as a share of the error before.


def how_worse(old: Evaluated | None, new: Evaluated | None, *, held_out: float) -> str | None:
    """Return a sentence on a figure that has got worse, or None if none has.

    The two were measured on holdouts that differ, of about `held_out` persons. So the allowance is
    for the sampling error as well as for the privacy noise.
    """
    if old is None or new is None:
        return None
    sampling = 1 / math.sqrt(max(1, held_out))
    for name, before, after, sign in (
        ("AUROC", old.auroc, new.auroc, -1),
        ("accuracy", old.accuracy, new.accuracy, -1),
        ("mean absolute error", old.error, new.error, 1),
    ):
        if before and after:
            noise = _DEVIATIONS * math.hypot(before.margin, after.margin) / 2
            slack = (
                before.value * (_TOLERATED_ERROR + sampling) if sign > 0 else _TOLERATED + sampling
            )
            if sign * (after.value - before.value) > noise + slack:
                return (
                    f"The refreshed model's {name} is {wording.figure(after)}, where that of the "
                    f"last training was {wording.figure(before)}."
                )
    return None
