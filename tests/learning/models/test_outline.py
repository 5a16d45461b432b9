"""What is worked out without torch must be what torch gives."""

import numpy as np
import pytest

from rescind_learning.models.factory import build_network, empty_network
from rescind_learning.models.layout import Layout
from rescind_learning.models.numpy_inference import DenseModel
from rescind_learning.models.outline import outline
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.model_spec import Model
from rescind_learning.training.trial import made_up_inputs

CLASSES = {"column": "y", "classes": ["a", "b", "c"]}
FEATURES = {"u": {"range": [0, 1]}, "v": {"categories": ["x", "y", "z"]}}
TABLE = Data(label=CLASSES, features=FEATURES)
NUMBERS = Data(label={"column": "y", "range": [0, 9]}, features=FEATURES)
SURVIVAL = {"time": {"column": "t", "range": [0, 9]}, "event": {"column": "y", "values": [1]}}
TIMES = Data(label=SURVIVAL, features=FEATURES)
IMAGES = Data(label=CLASSES, image={"shape": [3, 9, 20]})
TOKENS = Data(label=CLASSES, sequence={"column": "s", "length": 7, "vocabulary": list("abcde")})
DENSE = [
    (TABLE, {"kind": "logistic"}),
    (TABLE, {"kind": "mlp"}),
    (NUMBERS, {"kind": "mlp", "hidden": [5, 4]}),
    (IMAGES, {"kind": "logistic"}),
    (TABLE, {"kind": "additive", "pairs": [["u", "v"]]}),
    (NUMBERS, {"kind": "linear"}),
    (TIMES, {"kind": "additive"}),
    (TIMES, {"kind": "mlp"}),
]
OTHERS = [
    (IMAGES, {"kind": "cnn"}),
    (IMAGES, {"kind": "cnn", "variant": "pooled"}),
    (IMAGES, {"kind": "scattering"}),
    (IMAGES, {"kind": "resnet18"}),
    (TOKENS, {"kind": "transformer"}),
    (TOKENS, {"kind": "transformer", "width": 8, "depth": 3}),
]


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize(("data", "model"), DENSE + OTHERS)
def test_the_outline_is_the_modules_layout(data, model, shards):
    ours, built = (
        outline(Model(**model), data, shards),
        empty_network(Model(**model), data, shards, None),
    )
    assert type(ours) is Layout
    assert list(ours.shapes.items()) == list(built.shapes.items())
    assert (list(ours.heads), ours.layers) == (list(built.heads), built.layers)
    assert sorted(ours.tensor_bytes) == sorted(built.tensor_bytes)


@pytest.mark.parametrize(("shards", "dropped"), [(1, 0), (3, 0), (3, 1), (3, 3)])
@pytest.mark.parametrize(("data", "model"), DENSE)
def test_numpy_predicts_as_torch_does(data, model, shards, dropped):
    network, inputs = build_network(Model(**model), data, shards), made_up_inputs(data, 9).numpy()
    weights = np.random.default_rng(0).normal(size=network.size).astype(np.float32)
    weights[: dropped * network.size // shards] = 0
    ours = DenseModel(Model(**model), data, weights).outputs(inputs)
    np.testing.assert_allclose(ours, network.outputs(weights, inputs).numpy(), atol=1e-4, rtol=1e-4)
