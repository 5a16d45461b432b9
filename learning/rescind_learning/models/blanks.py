"""Learning what a blank cell means, even from data that has none.

Each feature has an input that says whether it is blank. Were no cell blank in training, that
input's weight would be noise, and a blank would count as the middle of its range. So training
blanks a few cells at random, and the model learns to take such a cell for a usual one.
"""

from dataclasses import replace

import numpy as np
from torch import nn

from rescind_core.errors import ProtocolError
from rescind_crypto.randomness import SecureRandom
from rescind_learning.data.inputs import BLANK
from rescind_learning.data.persons import Examples
from rescind_learning.models import initial_weights
from rescind_learning.spec.data_spec import Data

_BLANKS_IN_A_ROW = 0.3  # With more, a wide table with few rows loses accuracy.
_LEAST_SHARE, _MOST_SHARE = 0.015, 0.03  # Of a column's cells. With fewer, its mark is not learnt.


def blank_at_random(batch: Examples, data: Data) -> Examples:
    """Return a batch for training. Each cell is drawn alone, so no row bears on another."""
    if not (features := data.blank_inputs):
        return batch
    share = min(_MOST_SHARE, max(_LEAST_SHARE, _BLANKS_IN_A_ROW / features))
    drawn = SecureRandom().uniform(len(batch) * features).reshape(-1, features) < share
    values, marks = np.hsplit(batch.inputs, [-features])
    kept = ~drawn.repeat(data.feature_widths, axis=1)
    return replace(batch, inputs=np.hstack([values * kept, np.where(drawn, BLANK, marks)]))


def with_blank_inputs(pretrained: bytes, module: nn.Module, data: Data) -> bytes:
    """Give pretrained weights that lack them the inputs for blanks, with weights of zero."""
    if not data.blank_inputs:
        return pretrained
    try:
        found = initial_weights.parse(pretrained)
    except ProtocolError:
        return pretrained  # Whoever takes the weights explains it.
    (width,) = data.input_shape
    for name, ours in module.state_dict().items():
        lacking = (*ours.shape[:1], width - data.blank_inputs)
        if ours.shape[1:] == (width,) and name in found and found[name].shape == lacking:
            found[name] = nn.functional.pad(found[name], (0, data.blank_inputs))
    return initial_weights.serialise(found)
