"""A model that would train on noise alone, or predict by guessing, is refused."""

import numpy as np
import pytest
import torch
from torch import nn

import rescind
from rescind_coordinator.planning.requirements import make_model_files
from rescind_core.errors import InputError, RescindError
from rescind_learning.labels.classification import Classification
from rescind_learning.models.network import Network
from rescind_learning.training.losses import Batch
from tests.support import command
from tests.support.data import table_spec
from tests.support.gradients import summed
from tests.support.models import plugin, write_bundle

IMAGES = {"features": {}, "image": {"shape": [1, 2, 2]}}
TOKENS = {"features": {}, "sequence": {"column": "x", "length": 6, "vocabulary": ["a", "b"]}}
NET = """
import math
import numpy as np
{at_import}
class Net(nn.Module):
    def __init__(self, shape, outputs):
        super().__init__()
        self.out = nn.Linear(math.prod(shape), outputs)
        {state}
    def forward(self, x):
        x = x.flatten(1)
        return self.out({inputs})
"""


def job_of(inputs, data=None, *, state="", at_import=""):
    above = NET.format(inputs=inputs, state=state, at_import=at_import)
    code, model = plugin("Net(shape, outputs)", above)
    return table_spec(model=model, data=data or {}), code


@pytest.mark.parametrize(
    ("inputs", "data", "cause"),
    [
        ("x.sqrt()", None, "NaN or infinite"),
        ("(x + 1).log()", None, "NaN or infinite"),
        ("(x[:, :1] * x[:, 1:]).sqrt() + x", None, "NaN or infinite"),
        ("x + nn.functional.one_hot((7 * x[:, 0]).long(), 8)[:, :2]", None, "RuntimeError"),
        ("x / x.std(dim=1, keepdim=True)", IMAGES, "NaN or infinite"),
        ("x / (x > 0).sum(dim=1, keepdim=True)", TOKENS, "NaN or infinite"),
    ],
)
def test_a_plugin_that_fails_anywhere_in_the_inputs_range_is_refused(inputs, data, cause):
    with pytest.raises(InputError, match=cause):
        make_model_files(*job_of(inputs, data), None)


UNSAVED = "self.register_buffer('mix', torch.randn(2, 2), persistent=False)"


@pytest.mark.parametrize(
    ("inputs", "state", "at_import", "named"),
    [
        ("x @ self.mix", UNSAVED, "", "'mix'"),
        ("x @ self.mix", UNSAVED, "torch.manual_seed(0)", "'mix'"),
        ("x @ self.out.mix", "self.out.mix = torch.randn(2, 2)", "", "'out.mix'"),
        ("x * torch.tensor(self.mix).float()", "self.mix = np.random.rand(2)", "", "'mix'"),
        ("x @ MIX", "", "MIX = torch.randn(2, 2)", "a value that it uses"),
    ],
)
def test_a_plugin_with_random_state_that_is_not_saved_is_refused(inputs, state, at_import, named):
    with pytest.raises(InputError, match=f"{named} is not in its state_dict"):
        make_model_files(*job_of(inputs, state=state, at_import=at_import), None)


@pytest.mark.parametrize(
    "state", ["self.register_buffer('mix', torch.randn(2, 2))", "self.mix = torch.eye(2)"]
)
def test_state_that_is_saved_or_always_the_same_is_accepted(state):
    assert make_model_files(*job_of("x @ self.mix", state=state), None).start


def folder_of(tmp_path, spec, code):
    (tmp_path / "ours.py").write_bytes(code)
    return write_bundle(tmp_path / "model", spec, code=code)


def test_a_stored_model_with_unsaved_state_does_not_predict_at_random(tmp_path):
    folder = folder_of(tmp_path, *job_of("x @ self.mix", state=UNSAVED))
    with pytest.raises(InputError, match="'mix' is not in its state_dict"):
        rescind.load(folder, plugin=tmp_path / "ours.py")


@pytest.mark.parametrize(
    ("inputs", "label"),
    [
        ("x.sqrt()", {"classes": ["low", "high"]}),
        ("x.sqrt()", {"range": [0, 1]}),
        ("x + nn.functional.one_hot((7 * x[:, 0]).long(), 8)[:, :2]", {"classes": ["low", "high"]}),
    ],
)
def test_predict_names_the_rows_that_it_cannot_score_and_leaves_them_empty(tmp_path, inputs, label):
    folder = folder_of(tmp_path, *job_of(inputs, {"label": {"column": "colour", **label}}))
    (rows := tmp_path / "new.csv").write_text("u,v\n0.5,1\n-0.5,1\n1,1\n-1,1\n")
    code, out = tmp_path / "ours.py", tmp_path / "out.csv"
    result = command.rescind("predict", folder, rows, "--plugin", code, "--out", out)
    assert result.exit_code == 1
    assert "2 of 4 rows, so they have no prediction: line 3, 5." in result.stderr
    filled = [bool(line.strip(',"')) for line in out.read_text().splitlines()[1:]]
    assert filled == [True, False, True, False]
    with pytest.raises(RescindError) as raised:
        rescind.load(folder, plugin=code).predict(rows)
    assert raised.value.rows == [1, 3]


NO_MEMORY = [
    MemoryError(),
    torch.OutOfMemoryError("CUDA out of memory"),
    RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes."),
]


def cramped(error, room):
    """Return a silo's network on a device with room for so many rows."""

    def allocate(_, inputs):
        if len(inputs[0]) > room:
            raise error

    network = Network(nn.Sequential(nn.Linear(2, 3)), Classification("y", {}), ["0"])
    network.module.register_forward_pre_hook(allocate)
    network.forgiving = True
    return network


@pytest.mark.parametrize("clip_norm", [0.1, None])
@pytest.mark.parametrize("error", NO_MEMORY)
def test_a_batch_that_does_not_fit_in_memory_gives_the_same_in_pieces(error, clip_norm):
    roomy, tight = cramped(error, 7), cramped(error, 2)
    weights, batch = roomy.current(), Batch(torch.rand(7, 2), torch.arange(7) % 3, torch.ones(7))
    expected = summed(roomy, weights, batch, clip_norm)
    assert summed(tight, weights, batch, clip_norm) == pytest.approx(expected, abs=1e-6)
    inputs = batch.inputs.numpy()
    assert np.allclose(tight.logits(weights, inputs), roomy.logits(weights, inputs), atol=1e-6)


@pytest.mark.parametrize("error", [*NO_MEMORY, torch.AcceleratorError("CUDA error: unknown")])
def test_an_error_of_the_memory_or_the_gpu_never_counts_as_a_rows_zero(error):
    network, batch = cramped(error, 0), Batch(torch.rand(3, 2), torch.arange(3), torch.ones(3))
    with pytest.raises(type(error)):
        summed(network, network.current(), batch, 1.0)
    with pytest.raises(type(error)):
        network.logits(network.current(), batch.inputs.numpy())
