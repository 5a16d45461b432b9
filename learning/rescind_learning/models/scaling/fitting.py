"""A model's whole scaling: what each silo counts for it, and how it follows from the sum."""

import math

import numpy as np
from numpy.typing import NDArray

from rescind_learning.data.persons import Examples
from rescind_learning.histograms import Vector
from rescind_learning.labels import label_kind
from rescind_learning.models.scaling.features import FeatureScaling, Tensors
from rescind_learning.models.scaling.table import TableScaling
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.model_spec import Model
from rescind_learning.weights.tensors import Shapes

INPUT_LAYER, OUTPUT_LAYER = "scaling", "label_scaling"
MOST_BINS = 64
_BINS_WITHOUT_DATA = 16
_ROW_COUNTS = 2.0 ** np.arange(11)


class Scaling:
    def __init__(self, model: Model, data: Data, features: int = 0) -> None:
        """`features` is the number of values that fixed layers give. A table has none."""
        self.inputs = TableScaling(model, data) if data.features else FeatureScaling(features)
        self._label = label_kind(data)
        self.sensitivity = math.sqrt(self.inputs.sensitivity**2 + 2)
        """The most that a person moves `tally`: through the inputs, the label and their rows."""

    @property
    def shapes(self) -> Shapes:
        return {name: tensor.shape for name, tensor in self.fit().items()}

    def length(self, bins: int) -> int:
        label = self._label.moments(self._label.made_up(1), bins)
        return self.inputs.length(bins) + label.size + len(_ROW_COUNTS)

    def tally(self, inputs: NDArray[np.float32], batch: Examples, bins: int) -> Vector:
        """Return the counts for one row of each person. `inputs` are those of the scaling layer."""
        rows = np.ones(len(batch)) if batch.row_weights is None else batch.row_weights[:, 0]
        shares = [np.interp(rows, _ROW_COUNTS, one).sum() for one in np.eye(len(_ROW_COUNTS))]
        label = self._label.moments(batch.labels, bins).sum(axis=0)
        return np.concatenate([self.inputs.tally(inputs, bins), label, shares])

    def fit(
        self, means: Vector | None = None, deviation: float = 0, bins: int = _BINS_WITHOUT_DATA
    ) -> Tensors:
        """Return the scaling's tensors, from the means of `tally` over the persons, or from none.

        `deviation` is that of the noise in each mean.
        """
        inputs = label = None
        rows = 1.0
        if means is not None:
            inputs, label, counts = np.split(means, [self.inputs.length(bins), -len(_ROW_COUNTS)])
            # Noise in the share of persons with a thousand rows would outweigh all others.
            clear = np.where(counts > 4 * deviation, counts, 0)
            rows = float(clear @ _ROW_COUNTS / clear.sum()) if clear.any() else 1.0
        centre, gain, weight = self._label.scaling(label, deviation)
        own = self.inputs.fit(inputs, deviation, bins)
        return {f"{INPUT_LAYER}.{name}": tensor for name, tensor in own.items()} | {
            f"{OUTPUT_LAYER}.centre": np.array([centre]),
            f"{OUTPUT_LAYER}.gain": np.array([gain]),
            f"{OUTPUT_LAYER}.loss_weight": np.array([weight / rows]),
        }


def bins_for(deviation: float) -> int:
    """Return how many bins a histogram can have, if each share has noise of this deviation."""
    return max(2, round(0.4 / max(deviation, 0.4 / MOST_BINS)))


def flattened(tensors: Tensors) -> NDArray[np.float32]:
    return np.concatenate([tensor.ravel() for tensor in tensors.values()]).astype(np.float32)
