"""An evaluation as one vector: a histogram for all rows, and one for each declared group."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rescind_core.quality import Binning, Counted, Decision, Figures
from rescind_learning.analytics.evaluation import decision as decisions
from rescind_learning.analytics.evaluation.classes import SeveralClasses, TwoClasses
from rescind_learning.analytics.evaluation.histogram import Cells, Grid, Histogram
from rescind_learning.analytics.evaluation.metrics import Metrics
from rescind_learning.analytics.evaluation.regression import Errors
from rescind_learning.analytics.evaluation.survival import TimeToEvent
from rescind_learning.data.persons import Examples
from rescind_learning.histograms import Vector
from rescind_learning.labels import label_kind
from rescind_learning.labels.regression import Regression
from rescind_learning.labels.survival import Survival
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.job_file import Spec

BLANK = "(blank)"
_SHARE_OF_GROUPS = 0.4
_BANDS = 4
_THRESHOLDS_OF_A_GROUP = 8


class Result(NamedTuple):
    figures: Figures
    groups: dict[str, dict[str, Figures]]
    decision: Decision | None
    """For two classes: what the figures assume."""


def metrics_for(data: Data, binning: Binning) -> Metrics:
    match label := label_kind(data):
        case Survival():
            return TimeToEvent(binning, label)
        case Regression():
            return Errors(binning, label)
    names = list(data.label.classes)
    return TwoClasses(binning) if len(names) == 2 else SeveralClasses(binning, names)


@dataclass(frozen=True)
class _Grouping:
    """A split of the rows by one column: by category, or by bands of a number."""

    column: str
    names: Sequence[str]
    cuts: Vector | None = None

    @classmethod
    def by(cls, column: str, spec: Spec) -> "_Grouping":
        feature = spec.data.declared[column]
        if (axis := feature.axis) is None:
            return cls(column, [*feature.levels, BLANK])
        even = axis.unscaled(np.linspace(-1, 1, _BANDS + 1)[1:-1]).tolist()
        cuts = spec.evaluation.bands.get(column) or [
            round(cut) if axis.of_dates else float(f"{cut:.4g}") for cut in even
        ]
        named = [axis.name_of(cut) for cut in cuts]
        between = (f"{low} to under {high}" for low, high in pairwise(named))
        names = [f"under {named[0]}", *between, f"{named[-1]} or more", BLANK]
        return cls(column, names, axis.scaled(cuts).astype(np.float32).astype(np.float64))

    def levels(self, cells: NDArray[np.float32]) -> Cells:
        places = cells if self.cuts is None else np.searchsorted(self.cuts, cells, side="right")
        return np.where(np.isnan(cells), len(self.names) - 1, places).astype(np.intp)


class EvaluationLayout:
    def __init__(self, spec: Spec, binning: Binning, *, noised: bool, groups: bool = True) -> None:
        self._spec, self._binning, self.metrics = spec, binning, metrics_for(spec.data, binning)
        self.sensitivity = float(binning.rows_each)
        self._groupings = [_Grouping.by(name, spec) for name in spec.evaluation.groups if groups]
        self._noised, count = noised, len(self._groupings)
        # Without noise, whole counts pass through the fixed-point sum unchanged.
        self._grids = [g if noised else replace(g, reach=0) for g in self.metrics.grids]
        self._shares = [
            1 - _SHARE_OF_GROUPS * bool(count),
            *[_SHARE_OF_GROUPS / (count or 1)] * count,
        ]
        self._levels = [1, *(len(one.names) for one in self._groupings)]
        self.length = sum(self._levels) * sum(grid.size for grid in self._grids)

    @property
    def unit(self) -> Counted:
        has_ids = self._spec.data.person or self._spec.data.image
        return "persons" if self._binning.rows_each == 1 and has_ids else "rows"

    def tally(self, outputs: Vector, batch: Examples) -> Vector:
        """Return a batch's vector. Each person's part of it has at most the norm `sensitivity`."""
        levels = [np.zeros(len(batch), np.intp)]
        levels += (one.levels(batch.groups[one.column]) for one in self._groupings)
        cells, weights = self.metrics.cells(outputs, batch.labels), batch.weights_by_person
        if self._binning.rows_each == 1:
            weights = np.zeros_like(weights)
            weights[:, 0] = 1
        weights = (weights * self._clipping(levels, cells, weights)[:, None]).ravel()
        parts = []
        for share, count, level in zip(self._shares, self._levels, levels, strict=True):
            for grid, own in zip(self._grids, cells, strict=True):
                counts = np.bincount(level * grid.size + own, weights, count * grid.size)
                parts.append(self._factor(share, grid) * grid.encode(counts.astype(np.float64)))
        return np.concatenate(parts)

    def _clipping(self, levels: Sequence[Cells], cells: Sequence[Cells], weights: Vector) -> Vector:
        """Return for each person the factor that brings their vector within the sensitivity."""
        by_person = (level.reshape(weights.shape) for level in levels)
        together = sum(
            share * (level[:, :, None] == level[:, None, :])
            for share, level in zip(self._shares, by_person, strict=True)
        )
        alike = sum(
            grid.share * grid.inner_products(own.reshape(weights.shape))
            for grid, own in zip(self._grids, cells, strict=True)
        )
        norms = np.sqrt(np.einsum("pr,prs,ps->p", weights, together * alike, weights))
        return np.asarray(self.sensitivity / np.maximum(norms, self.sensitivity))

    def _factor(self, share: float, grid: Grid) -> float:
        return math.sqrt(share * grid.share) if self._noised else 1

    def result(self, total: Vector, noise: float, decision: Decision | None = None) -> Result:
        """Return the figures for a sum with this noise multiplier. Without a decision, fit one."""
        (overall,), *by_group = self.histograms(total, noise)
        if decision is None and isinstance(self.metrics, TwoClasses):
            decision = decisions.decide(self._spec, self.metrics, overall[0])
        served = decision or Decision()
        groups = {
            grouping.column: {
                name: _abridged(self.metrics.figures(own, served))
                for name, own in zip(grouping.names, levels, strict=True)
                if name != BLANK or own[0].is_clear(own[0].sum())
            }
            for grouping, levels in zip(self._groupings, by_group, strict=True)
        }
        return Result(self.metrics.figures(overall, served), groups, decision)

    def histograms(self, total: Vector, noise: float) -> list[list[Sequence[Histogram]]]:
        """Return a histogram for each grid: for all rows, and then by grouping and group."""
        by_grid: list[list[list[Histogram]]] = [[] for _ in self._grids]
        for share, count in zip(self._shares, self._levels, strict=True):
            for grid, found in zip(self._grids, by_grid, strict=True):
                own, total = np.split(total, [count * grid.size])
                factor = self._factor(share, grid)
                found.append(
                    [
                        Histogram(
                            grid=grid,
                            counts=counts,
                            variance=(noise * self.sensitivity / factor) ** 2,
                            design_effect=self._binning.design_effect,
                            left_out=self._binning.left_out,
                        )
                        for counts in grid.decode(own / factor)
                    ]
                )
        reconciled = zip(*map(_reconciled, by_grid), strict=True)
        return [list(zip(*grids, strict=True)) for grids in reconciled]


def _reconciled(groupings: Sequence[Sequence[Histogram]]) -> Iterator[Sequence[Histogram]]:
    """Make each grouping add up to the same whole, by least squares, which lowers all noise."""
    if not groupings[0][0].variance:
        yield from groupings
        return
    sums = np.array([np.sum([one.counts for one in levels], axis=0) for levels in groupings])
    precisions = [1 / sum(one.variance for one in levels) for levels in groupings]
    whole, variance = np.average(sums, axis=0, weights=precisions), 1 / sum(precisions)
    for levels, own in zip(groupings, sums, strict=True):
        count = len(levels)
        yield [
            replace(
                one,
                counts=one.counts + (whole - own) / count,
                variance=one.variance * (1 - 1 / count) + variance / count**2,
            )
            for one in levels
        ]


def _abridged(figures: Figures) -> Figures:
    """Keep fewer thresholds for a group, as each evaluation stays in the log for good."""
    every = math.ceil(len(figures.thresholds) / _THRESHOLDS_OF_A_GROUP) or 1
    return figures.model_copy(update={"thresholds": figures.thresholds[::every]})
