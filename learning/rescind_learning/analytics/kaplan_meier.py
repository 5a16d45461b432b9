"""Kaplan-Meier curves (1958) on a job's time grid, from counts that can be noised and summed.

A person adds 1 to a single count: that of the step of their event, or that of the point of the grid
nearest to where their follow-up ended without one.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rescind_learning.data.persons import Examples
from rescind_learning.histograms import Vector
from rescind_learning.labels.base import Figure
from rescind_learning.labels.survival import Survival
from rescind_learning.spec.data_spec import Data


@dataclass(frozen=True, kw_only=True)
class Curve:
    column: str | None
    group: str | None
    """A category of that column. Both are None for the curve of all persons."""
    points: list[tuple[float, Figure]]
    """Each time, and the survival until then. They end where the noise hides who is at risk."""


class KaplanMeier:
    """The curves for the categories of one feature, or one curve for all persons."""

    def __init__(self, label: Survival, data: Data, by: str | None) -> None:
        self._label, self._by = label, by
        self._groups = data.features[by].levels if by else (None,)
        self._place = list(data.features).index(by) if by else None
        self._each = 2 * label.time_steps + 1
        self.length = len(self._groups) * self._each

    def tally(self, batch: Examples) -> Vector:
        """Return a batch's counts. Its inputs are cells, and a row with a blank group adds none."""
        label, labels = self._label, batch.labels
        cells = label.steps_survived(labels) + label.time_steps * (1 - labels[:, 1])
        if self._place is not None:
            cells = cells + self._each * batch.inputs[:, self._place].astype(np.float64)
        counted = cells[~np.isnan(cells)].astype(np.intp)
        return np.bincount(counted, minlength=self.length).astype(np.float64)

    def describe(self, total: Vector, deviation: float) -> Iterator[Curve]:
        for group, counts in zip(self._groups, total.reshape(-1, self._each), strict=True):
            points = zip(self._label.times, _survival(counts, deviation), strict=False)
            yield Curve(column=self._by, group=group, points=list(points))


def _survival(counts: Vector, deviation: float) -> Iterator[Figure]:
    """Yield the survival at the end of each step, with the noise's margin by the delta method."""
    steps = len(counts) // 2
    survival, slopes, shown = 1.0, np.zeros(len(counts)), 1.0
    for step in range(steps):
        is_at_risk = np.zeros(len(counts))
        is_at_risk[step:steps] = is_at_risk[steps + step + 1 :] = 1
        if (at_risk := is_at_risk @ counts) <= max(0.5, 3 * deviation * np.sqrt(is_at_risk.sum())):
            return
        hazard = counts[step] / at_risk
        of_hazard = -hazard * is_at_risk / at_risk
        of_hazard[step] += 1 / at_risk
        slopes = (1 - hazard) * slopes - survival * of_hazard
        survival *= 1 - hazard
        shown = max(0.0, min(shown, float(survival)))  # Noise must not make a curve rise.
        yield Figure(shown, 2 * deviation * float(np.linalg.norm(slopes)))
