"""The check of an unlearning run: the same rows, scored before it and after it, in one sum."""

import math
from typing import NamedTuple

import numpy as np

from rescind_core.quality import Binning, Estimate, Measure, rounded
from rescind_learning.analytics.evaluation.classes import TwoClasses, auroc
from rescind_learning.analytics.evaluation.histogram import Grid, Histogram
from rescind_learning.analytics.evaluation.layout import EvaluationLayout
from rescind_learning.analytics.evaluation.survival import TimeToEvent, c_index
from rescind_learning.data.persons import Examples
from rescind_learning.histograms import Vector
from rescind_learning.labels import label_kind
from rescind_learning.labels.classification import Classification
from rescind_learning.labels.regression import Regression
from rescind_learning.spec.job_file import Spec

_JOINT = Grid(outcomes=2, steps=2, bins=2, reach=0)
"""Forgotten or not, wrong before unlearning, and wrong after it.

With one joint count, the two accuracies share much of their noise, so their difference has less.
"""
_SHARE_OF_THE_JOINT = 0.2


RANKING_NOISE = math.sqrt(4 / (1 - _SHARE_OF_THE_JOINT))
"""How much noisier a change in AUROC is than one AUROC from a sum with the same budget."""


class Checked(NamedTuple):
    figures: dict[str, Estimate]
    """Those that apply and are not lost in the noise, by their names in a certificate."""
    cost: Measure | None
    """How much the run has cost of the main figure. For an error, as a share of that before."""


class CheckLayout:
    """Accuracy says little where one outcome is rare, so it also counts for AUROC or the C-index.

    It does that if it is given a binning, and the label has two classes or is a time to an event.
    """

    def __init__(
        self, spec: Spec, binning: Binning | None, *, noised: bool, cut: float = 0
    ) -> None:
        """Of two classes, the second counts as predicted from the log-odds `cut` on."""
        self._label = label_kind(spec.data)
        self._cuts = np.array([0, cut] if len(spec.data.label.classes) == 2 else 0)
        layout = binning and EvaluationLayout(spec, binning, noised=noised, groups=False)
        ranks = layout and isinstance(layout.metrics, TwoClasses | TimeToEvent)
        self._ranking = layout if ranks else None
        self.length = _JOINT.size + (2 * self._ranking.length if self._ranking else 0)
        self._sensitivity = binning.rows_each if binning else 1
        share = 1.0 if not ranks else _SHARE_OF_THE_JOINT if self._label.has_classes else 0
        self._of_the_joint = self._sensitivity * math.sqrt(share) if noised else 1
        self._of_a_ranking = math.sqrt((1 - share) / 2) if noised else 1

    def tally(self, before: Vector, after: Vector, batch: Examples) -> Vector:
        """Return a batch's vector. A regression's row is partly wrong, by the size of its error."""
        rows, parts = batch.firsts, [np.zeros(_JOINT.size)]
        if isinstance(label := self._label, Classification | Regression):
            wrong = (
                label.wrongness(one[rows] - self._cuts, batch.labels[rows])
                for one in (before, after)
            )
            answers = (np.column_stack([1 - one, one]) for one in wrong)
            forgotten = np.eye(2)[batch.forget[rows].astype(np.intp)]
            parts[0] += self._of_the_joint * np.einsum("rf,rb,ra->fba", forgotten, *answers).ravel()
        if ranking := self._ranking:
            parts += (self._of_a_ranking * ranking.tally(one, batch) for one in (before, after))
        return np.concatenate(parts)

    def result(self, total: Vector, noise: float) -> Checked:
        joint, rankings = np.split(total, [_JOINT.size])
        figures, cost = dict[str, Estimate](), None
        if not self._label.time_steps:
            counts = joint.reshape(_JOINT.shape) / self._of_the_joint
            variance = (noise * self._sensitivity / self._of_the_joint) ** 2
            figures, cost = self._of_answers(
                Histogram(grid=_JOINT, counts=counts, variance=variance)
            )
        if ranking := self._ranking:
            name, figure = ("auroc", auroc) if self._label.has_classes else ("c_index", c_index)
            before, after = (
                figure(ranking.histograms(one, noise / self._of_a_ranking)[0][0][0])
                for one in np.split(rankings / self._of_a_ranking, 2)
            )
            if before and after:
                figures |= {
                    f"{name}_before": _noise_only(before),
                    f"{name}_after": _noise_only(after),
                }
                cost = before.minus(after)
        return Checked(figures, cost)

    def _of_answers(self, counts: Histogram) -> Checked:
        right_before, right_after = np.array([[1], [0]]), np.array([1, 0])
        figures, cost = {}, None
        if isinstance(label := self._label, Regression):
            before, after = counts.of(0, 1 - right_before), counts.of(0, 1 - right_after)
            if counts.is_clear(rows := counts.of(0)):
                for name, wrong in (("error_before", before), ("error_after", after)):
                    error = counts.measure(wrong / rows * label.width, within=(0, label.width))
                    figures[name] = _noise_only(error)
            if counts.is_clear(before) and rows.value > 0:
                rise = counts.measure((after - before) / before, within=(-1, math.inf))
                # The counts do not show how errors vary. Take it as much as their mean.
                sampling = 2 * math.hypot(1, 1 + rise.value) / math.sqrt(rows.value)
                cost = rise.model_copy(update={"margin": rounded(math.hypot(rise.noise, sampling))})
        else:
            for forgotten, name in enumerate(("retained", "forgotten")):
                for when, right in (("before", right_before), ("after", right_after)):
                    if share := counts.share(counts.of(forgotten, right), counts.of(forgotten)):
                        figures[f"{name}_{when}"] = _noise_only(share)
            if counts.is_clear(rows := counts.of(0)):
                lost = counts.of(0, right_before) - counts.of(0, right_after)
                cost = counts.measure(lost / rows, within=(-1, 1))
        return Checked(figures, cost)


def _noise_only(measure: Measure) -> Estimate:
    return Estimate(value=measure.value, margin=measure.noise_margin or 0)
