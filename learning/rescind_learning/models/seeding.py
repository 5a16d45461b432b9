"""Initial weights from a job's seed, which every party can compute for itself."""

import math

import numpy as np

from rescind_crypto.fixed_point import pieces_of
from rescind_crypto.hashing import bind
from rescind_crypto.randomness import Keystream
from rescind_learning.models.layout import BASELINE_WEIGHT, Layout, ModelFiles, Weights
from rescind_learning.models.outline import outline, scaling_of
from rescind_learning.models.scaling.fitting import flattened
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.model_spec import Model


def seeded_weights(network: Layout, seed: bytes, shard: int = 0) -> Weights:
    """Draw uniformly within ±1/√fan-in, as torch does, but with the same bits on every machine."""
    weights = np.zeros(network.size, np.float32)
    drawn = {n: span for n, span in network.layers.items() if f"{n}.weight" != BASELINE_WEIGHT}
    if len(drawn) == 1:  # One layer has no symmetry to break, so it starts at zero.
        return weights
    stream = Keystream(bind("first weights", seed, str(shard).encode()))
    for layer, span in drawn.items():
        bound = np.float32(1 / math.sqrt(math.prod(network.shapes[f"{layer}.weight"][1:])))
        for piece in pieces_of(weights[span.start : span.stop]):
            draws = (stream.words(len(piece)).view(np.int32) >> 8).astype(np.float32)
            piece[:] = draws * (bound / 2**23)
    return weights


def starting_weights(
    model: Model, data: Data, files: ModelFiles, seed: bytes, shard: int
) -> Weights:
    """Return the initial weights of a shard's training, and of any retraining."""
    if model.has_initial_weights_file:
        from rescind_learning.models.factory import build_network  # It imports torch.

        return build_network(model, data, files=files).current()
    layout = outline(model, data)
    return with_declared_scaling(seeded_weights(layout, seed, shard), model, data, layout)


def with_declared_scaling(weights: Weights, model: Model, data: Data, layout: Layout) -> Weights:
    """Return one shard's weights with the scaling that it has before any statistics."""
    if not model.has_scaling(data):
        return weights
    scaling = flattened(scaling_of(model, data, layout).fit())
    return np.concatenate([weights[: layout.trained], scaling])
