"""Predicting with a personalised model, through the same reading and checks as any other."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rescind_core.errors import InputError
from rescind_learning.bundle.model import Bundle, UnscoredError
from rescind_learning.bundle.predictions import Predictions
from rescind_learning.local.site_models import Personalised

MARK_COLUMN = "personalised_model"
NOT_PRIVATE = (
    "The personalised model is not private. It has learnt from this site's rows without noise, so "
    "keep its predictions at the site."
)


def require_no_reasons(reasons: int | None) -> None:
    if reasons:
        raise InputError(
            "A personalised model has no reasons, as it is not additive.",
            "Leave out --reasons or --personalised.",
        )


class PersonalisedBundle(Bundle):
    """It marks every prediction as not private. It has no files, and so cannot be handed on."""

    def __init__(self, federated: Bundle, model: Personalised) -> None:
        vars(self).update(vars(federated))
        self._model = model
        self._mark = f"{model.digest[:12]} (not private)"

    def outputs(self, inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        return self._model.answers(super().outputs(inputs), self._model.own.features.of(inputs))

    def predict(self, rows: Any, **options: Any) -> Predictions:
        require_no_reasons(options.get("reasons"))
        try:
            found = self._marked(super().predict(rows, **options))
        except UnscoredError as error:
            error.predictions = self._marked(error.predictions)
            raise
        if options.get("threshold") is None and self.decision and self.decision.threshold != 0.5:
            note = (
                f"the threshold of {self.decision.threshold:.3g} is the federated model's. With "
                "the personalised one, its recall and precision differ."
            )
            return replace(found, notes=[*found.notes, note])
        return found

    def _marked(self, predictions: Predictions) -> Predictions:
        marks = [self._mark] * len(predictions.values)
        return replace(predictions, kept={**predictions.kept, MARK_COLUMN: marks})
