"""What a model predicts for some rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rescind_learning.bundle.effects import Reasons

_SHOWN = 5


@dataclass(frozen=True, kw_only=True, repr=False)
class Predictions:
    values: list[str] | list[float]
    """For each row: its likeliest class, the one that the threshold picks, its value or risk."""
    classes: list[str]
    probabilities: NDArray[np.float64]
    """A column for each class, and so none for regression."""
    notes: Sequence[str]
    """What was tolerated in the rows, but may be a mistake."""
    kept: Mapping[str, list[str]]
    """The cells of each column that was to be kept, as text, by the name that it was asked by."""
    times: list[float]
    survival: NDArray[np.float64]
    """For survival: a column for each of `times`, with the chance of no event until then."""
    reasons: Reasons | None
    """Each row's main reasons, if they were asked for."""

    def columns(self) -> dict[str, Any]:
        """Return the columns that `rescind predict` writes, as `pandas.DataFrame` takes them."""
        names, effects = (
            (self.reasons.names.T, self.reasons.effects.T) if self.reasons else ((), ())
        )
        reasons = (column for pair in zip(names, effects, strict=True) for column in pair)
        own = (self.values, *self.probabilities.T, *self.survival.T, *reasons)
        named = zip(own_columns(self.classes, self.times, len(names)), own, strict=True)
        return {**self.kept, **dict(named)}

    def __repr__(self) -> str:
        more = ", ..." * (len(self.values) > _SHOWN)
        columns = (
            f"  {name!r}: {', '.join(map(_short, cells[:_SHOWN]))}{more}"
            for name, cells in self.columns().items()
        )
        return "\n".join([f"Predictions for {len(self.values):,} rows", *columns, *self.notes])


def own_columns(classes: Iterable[str], times: Sequence[float], reasons: int) -> list[str]:
    return [
        "risk" if times else "prediction",
        *(f"p_{name}" for name in classes),
        *(f"survival_{time:g}" for time in times),
        *(f"{part}_{rank + 1}" for rank in range(reasons) for part in ("reason", "effect")),
    ]


def _short(cell: object) -> str:
    return f"{cell:.3g}" if isinstance(cell, float | np.floating) else repr(cell)
