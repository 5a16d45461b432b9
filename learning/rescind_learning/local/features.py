"""What the site's own learners read of a row. It never depends on the federated model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rescind_learning.local.cohort import Matrix
from rescind_learning.models.layout import ModelFiles
from rescind_learning.models.scaling.fitting import INPUT_LAYER
from rescind_learning.spec.data_spec import FIRST_TOKEN, Data
from rescind_learning.spec.model_spec import Model

_LAST_TOKENS, _COUNTED_TOKENS = 8, 128


@dataclass(frozen=True, kw_only=True)
class Features:
    of: Callable[[NDArray[np.float32]], Matrix]
    is_category: NDArray[np.bool_] | None
    """Which columns hold a category's number. None for an embedding, which trees suit badly."""
    description: str


def features_for(model: Model, data: Data, start: bytes | None) -> Features:
    """Return the features for a job. `start` is its file of initial weights, which are public."""
    if data.features:
        is_category = np.array([bool(one.categories) for one in data.features.values()])
        return Features(
            of=partial(_cells, data=data), is_category=is_category, description="the job's features"
        )
    if data.sequence:
        last = min(_LAST_TOKENS, data.sequence.length)
        counted = min(_COUNTED_TOKENS, FIRST_TOKEN + len(data.sequence.vocabulary))
        return Features(
            of=partial(_tokens, last=last, counted=counted),
            is_category=np.arange(last + counted) < last,
            description="the last tokens, and the tokens' counts",
        )
    from rescind_learning.models.factory import build_network  # It imports torch.

    if model.kind == "pretrained":
        network = build_network(model, data, files=ModelFiles(start=start))
        description = "the pretrained encoder's output"
    else:
        network = build_network(Model(kind="scattering"), data)
        description = "the images' scattering transform"
    embed = partial(network.inputs_of, INPUT_LAYER, network.current())
    return Features(of=embed, is_category=None, description=description)


def _cells(inputs: NDArray[np.float32], data: Data) -> Matrix:
    """Undo `TableInputs`: return a column for each feature, with NaN for a blank."""
    cells, start = np.empty((len(inputs), len(data.features)), np.float32), 0
    for place, (feature, width) in enumerate(
        zip(data.features.values(), data.feature_widths, strict=True)
    ):
        own, start = inputs[:, start : start + width], start + width
        if feature.categories:
            cells[:, place] = np.where(own.any(axis=1), own.argmax(axis=1), np.nan)
        else:
            cells[:, place] = own[:, 0]
    if data.blank_inputs:
        cells[inputs[:, start:] != 0] = np.nan
    return cells


def _tokens(inputs: NDArray[np.float32], last: int, counted: int) -> Matrix:
    """Return the last tokens, and a count for each. In a large vocabulary, some share a count."""
    places = inputs.astype(np.intp) % counted + counted * np.arange(len(inputs))[:, None]
    counts = np.bincount(places.ravel(), minlength=counted * len(inputs)).reshape(-1, counted)
    return np.hstack([inputs[:, -last:], counts.astype(np.float32)])
