"""What each feature adds to the output of an additive or linear model, and a row's reasons.

An effect is measured from the average person's, in log-odds or in the label's unit. A row's effects
add up to how far its output lies from the average, so they are exact, and no estimate.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rescind_core.errors import InputError
from rescind_learning.data.persons import Inputs, in_parts
from rescind_learning.models.numpy_inference import DenseModel, Member, Values
from rescind_learning.models.scaling.fitting import OUTPUT_LAYER
from rescind_learning.models.scaling.table import TableScaling
from rescind_learning.spec.model_spec import Model


@dataclass(frozen=True)
class Reasons:
    names: NDArray[np.object_]
    """For each row, features and pairs by falling effect. Empty where fewer speak for it."""
    effects: NDArray[np.float64]
    """Each one's effect, or NaN beside an empty name."""


class Effects:
    def __init__(self, model: DenseModel, table: TableScaling, slope: float = 1) -> None:
        """`slope` is that of the model's calibration."""
        self._voters, self._unit, self.terms = model.voters, slope * model.unit, table.terms
        self._order = np.argsort(table.term_of, kind="stable")
        self._starts = np.searchsorted(table.term_of[self._order], np.arange(len(table.terms)))

    @classmethod
    def of(cls, spec: Model, model: DenseModel | None, slope: float = 1) -> Self:
        table = model and model.scaling and model.scaling.inputs
        if not (spec.is_linear or spec.kind == "additive"):
            raise InputError(
                f"Reasons need effects that add up, and a model of the kind {spec.kind} has none.",
                "Ask for no reasons, or train with model.kind additive, logistic or linear.",
            )
        if model is None or not isinstance(table, TableScaling):
            raise InputError(
                "Reasons are measured from the average row of a table, and this model has none.",
                "Ask for no reasons, or train it again with model.kind additive.",
            )
        return cls(model, table, slope)

    def on(self, inputs: Values, outputs: NDArray[np.intp]) -> NDArray[np.float64]:
        """Return each term's effect on one output of each row. Of shards, it is their mean."""
        return np.asarray(np.mean([self._on(one, inputs, outputs) for one in self._voters], axis=0))

    def reasons(self, rows: Inputs, classes: NDArray[np.intp] | None, count: int) -> Reasons:
        """Return the terms that speak most for each row's class, or for a high or a low value."""
        if not 0 < count <= len(self.terms):
            raise InputError(
                f"The model has {len(self.terms)} features and pairs, and so not {count} reasons.",
                f"Ask for 1 to {len(self.terms)}.",
            )
        # Of two classes, effects are always those on the second, as in the model card.
        of_two = len(self._voters[0].tensors["output.bias"]) == 2
        picked = np.zeros(rows.shape[0], np.intp) if classes is None else classes
        places, sizes, done = [], [], 0
        for part in in_parts(rows):
            own, done = picked[done : done + len(part)], done + len(part)
            effects = self.on(part, np.ones_like(own) if of_two else own)
            lowers = effects.sum(axis=1) < 0 if classes is None else of_two & (own == 0)
            sign = np.where(lowers, -1, 1)[:, None]
            first = np.argsort(-sign * effects, axis=1, kind="stable")[:, :count]
            chosen = np.take_along_axis(effects, first, axis=1)
            places.append(np.where(sign * chosen > 0, first, -1))
            sizes.append(np.where(sign * chosen > 0, chosen, np.nan))
        names = np.array([*self.terms, ""], object)
        return Reasons(names[np.concatenate(places)], np.concatenate(sizes))

    def _on(self, member: Member, inputs: Values, outputs: NDArray[np.intp]) -> Values:
        weights = member.tensors["output.weight"]
        if len(weights) > 1:  # A class's log-odds are against the mean of the others.
            classes = max(2, int(weights.any(axis=1).sum()))  # An erased one's weights are zero.
            weights = (classes * weights - weights.sum(axis=0)) / (classes - 1)
        parts = (member.scaled(inputs) * weights[outputs])[:, self._order]
        effects: Values = np.add.reduceat(parts, self._starts, axis=1)
        return effects * member.tensors[f"{OUTPUT_LAYER}.gain"] * np.float32(self._unit)
