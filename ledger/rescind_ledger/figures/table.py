"""A table of figures, with the plot of the same figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from rescind_core.quality import Estimate

Series = Sequence[tuple[float, Estimate]]


@dataclass(frozen=True, kw_only=True)
class Curves:
    """Lines of shares from 0 to 1, by their names."""

    across: str
    lines: Mapping[str, Series]
    kind: Literal["lines", "calibration", "survival"] = "lines"


@dataclass(frozen=True, kw_only=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    bars: Sequence[Estimate | None] = ()
    """A figure for each row, to draw beside the row's name."""
    curves: Curves | None = None


def count(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    return f"{estimate.value:,.0f}" + (f" ± {estimate.margin:,.0f}" if estimate.margin else "")
