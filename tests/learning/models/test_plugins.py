import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from rescind_coordinator.planning.requirements import make_model_files
from rescind_core.errors import InputError, ProtocolError
from rescind_learning.models import initial_weights
from rescind_learning.models.factory import build_network
from rescind_learning.models.layout import ModelFiles
from rescind_learning.models.plugins import read_code
from rescind_learning.training.losses import Batch
from rescind_learning.training.validation import splits_by_example
from rescind_learning.unlearning.closing import close_outputs
from tests.support.data import table_spec
from tests.support.gradients import summed
from tests.support.models import plugin

PRETRAINED = {"file": "old.safetensors"}
MODULES = """
class Centred(nn.Module):
    def forward(self, x):
        return x - x.mean(dim=0)

class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(()))
    def forward(self, x):
        self.seen += x.detach().sum()
        return x

class Around(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(4, 4)
    def forward(self, x):
        return self.inner(x) @ self.inner.weight

class AlongTheBatch(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.GRU(4, 4).requires_grad_(False)
    def forward(self, x):
        return self.inner(x[:, None])[0][:, 0]

class Sequences(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner, self.places = inner, nn.Embedding(2, 2)
    def forward(self, x):
        out = self.inner(x.view(-1, 2, 2) + self.places(torch.arange(2)))
        return (out[0] if isinstance(out, tuple) else out).flatten(1)

class Squeezed(nn.Module):
    def forward(self, x):
        return x.squeeze()

class Touchy(nn.Module):
    def forward(self, x):
        assert x.abs().max() < 100
        return x

class Gain(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(4))
    def forward(self, x):
        return x * self.gain

class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(2, 2)
    def forward(self, x):
        out = self.inner(x.view(-1, 2, 2))
        out *= 2
        return out.flatten(1)
"""


def prepared(middle, last="nn.Linear(4, outputs)"):
    code, model = plugin(f"nn.Sequential(nn.Linear(2, 4), {middle}, {last})", MODULES)
    spec = table_spec(model=model)
    return build_network(spec.model, spec.data, files=make_model_files(spec, code, None))


@pytest.mark.parametrize(
    ("layer", "named"),
    [
        ("nn.BatchNorm1d(4)", r"1 \(BatchNorm1d\): it mixes examples"),
        ("nn.BatchNorm1d(4, affine=False)", r"1 \(BatchNorm1d\)"),
        ("nn.Softmax(dim=0)", r"1 \(Softmax\): its output for one example depends on the others"),
        ("Centred()", r"1 \(Centred\)"),
        ("Counting()", r"1 \(Counting\): it keeps statistics"),
        ("AlongTheBatch()", r"1.inner \(GRU\): its output for one example depends on the others"),
    ],
)
def test_a_layer_that_dp_cannot_handle_is_refused_by_name(layer, named):
    with pytest.raises(InputError, match=named):
        prepared(layer)


@pytest.mark.parametrize(
    ("layer", "splits"),
    [
        ("nn.ReLU(inplace=True)", True),
        ("Residual()", True),
        ("Gain()", True),
        ("Around()", False),
        ("Sequences(nn.Identity())", False),
        ("Sequences(nn.LSTM(2, 2, batch_first=True))", False),
        ("Sequences(nn.TransformerEncoderLayer(2, 1, 4, 0.0, batch_first=True))", False),
    ],
)
def test_any_other_module_has_each_examples_own_gradient_clipped(layer, splits):
    network = prepared(layer)
    network.splits_by_example = splits_by_example(network, table_spec().data)
    assert network.splits_by_example == splits
    weights, batch = network.current(), Batch(torch.rand(2, 2), torch.tensor([0, 2]), torch.ones(2))
    alone = [summed(network, weights, example, None) for example in batch.split(1)]
    expected = sum(0.01 * gradient / np.linalg.norm(gradient) for gradient in alone)
    assert summed(network, weights, batch, 0.01) == pytest.approx(expected, abs=1e-6)


def test_at_a_silo_a_row_on_which_the_module_fails_counts_as_zero_and_alone():
    network, inputs = prepared("Touchy()"), torch.tensor([[0.1, 0.2], [1e9, 1e9]])
    weights, batch = network.current(), Batch(inputs, torch.tensor([0, 2]), torch.ones(2))
    with pytest.raises(AssertionError):
        network.logits(weights, inputs.numpy())
    network.forgiving = True
    assert network.logits(weights, inputs.numpy()).any(dim=1).tolist() == [True, False]
    good = summed(network, weights, batch.split(1)[0], 1.0)
    assert summed(network, weights, batch, 1.0) == pytest.approx(good, abs=1e-6)


@pytest.mark.parametrize("last", ["nn.Linear(4, outputs)", "nn.Linear(4, outputs), nn.Tanh()"])
def test_a_class_can_be_closed_whatever_the_last_layer(last):
    network = prepared("nn.Tanh()", last=last)
    closed = close_outputs(network, network.current(), [1])
    assert network.logits(closed, np.ones((2, 2), np.float32)).softmax(dim=1)[:, 1].max() == 0


@pytest.mark.parametrize(
    ("returns", "cause"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("3", "returned a int"),
        ("nn.Sequential(nn.Linear(2, 3), Squeezed())", "for 1 row it gives the shape"),
    ],
)
def test_a_broken_plugin_is_explained(returns, cause):
    code, model = plugin(returns, MODULES)
    with pytest.raises(InputError, match=cause):
        make_model_files(table_spec(model=model), code, None)


def test_code_with_another_digest_is_never_run(tmp_path):
    _, model = plugin("nn.Linear(2, 3)")
    spec, trace = table_spec(model=model), tmp_path / "ran"
    (file := tmp_path / "other.py").write_text(f"open({str(trace)!r}, 'w').close()")
    with pytest.raises(InputError, match="its SHA-256 is"):
        read_code(spec.model, file)
    with pytest.raises(InputError, match="not installed"):
        build_network(spec.model, spec.data, files=ModelFiles(code=file.read_bytes()))
    assert not trace.exists()


def test_pretrained_layers_can_be_frozen_with_their_buffers_and_get_a_new_head():
    old = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Linear(4, 7))
    old(torch.rand(9, 2))
    file = safetensors.torch.save(old.eval().state_dict())
    code, model = plugin(
        "nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Linear(4, outputs))",
        pretrained=PRETRAINED,
        frozen=["0", "1"],
    )
    spec, inputs = table_spec(model=model), torch.rand(3, 2)
    network = build_network(spec.model, spec.data, files=make_model_files(spec, code, file))
    assert network.shapes == {"2.weight": (3, 4), "2.bias": (3,)}
    assert network.module[:2](inputs).equal(old[:2](inputs))
    counter = network.module[1].num_batches_tracked
    assert (counter.dtype, counter.item()) == (torch.int64, 1)


def weights(**first_layer):
    state = {"weight": torch.zeros(4, 2), **first_layer}
    return safetensors.torch.save({f"0.{name}": tensor for name, tensor in state.items()})


@pytest.mark.parametrize(
    ("file", "frozen", "cause"),
    [
        (weights(), [], "lacks '0.bias'"),
        (weights(bias=torch.zeros(5)), [], r"'0.bias' in the shape \[5\]"),
        (weights(bias=torch.full([4], np.nan)), [], "not finite"),
        (weights(running_mean=torch.zeros(4)), [], "was of another kind"),
        (weights(bias=torch.zeros(4)), ["stem"], "'stem', which is no layer"),
        (b"\x80\x04a pickle", [], "not a safetensors file"),
    ],
    ids=range(6),
)
def test_pretrained_weights_that_do_not_fit_are_refused(file, frozen, cause):
    layers = "nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, outputs))"
    code, model = plugin(layers, pretrained=PRETRAINED, frozen=frozen)
    with pytest.raises(InputError, match=cause):
        make_model_files(table_spec(model=model), code, file)


def test_initial_weights_of_another_type_are_refused():
    layer = nn.Linear(2, 2)
    with pytest.raises(ProtocolError):
        initial_weights.load(
            layer, {name: tensor.double() for name, tensor in layer.state_dict().items()}
        )


def with_loss(loss):
    above = f"def loss(outputs, label):\n    return {loss}"
    code, model = plugin("nn.Sequential(nn.Linear(2, outputs))", above)
    model["plugin"]["own_loss"] = True
    return table_spec(model=model, data={"label": {"column": "y", "range": [0, 1]}}), code


def test_a_plugins_own_loss_is_the_one_that_is_clipped():
    spec, code = with_loss("0.1 * (outputs[0] - label).abs()")
    network = build_network(spec.model, spec.data, files=make_model_files(spec, code, None))
    batch = Batch(torch.zeros(3, 2), torch.tensor([0.9, 0.5, -0.1]), torch.ones(3))
    assert summed(network, np.zeros(3, np.float32), batch, 1.0) == pytest.approx([0, 0, -0.1])


@pytest.mark.parametrize("loss", ["outputs[0] if label > 0 else -outputs[0]", "outputs.repeat(2)"])
def test_a_loss_that_is_not_one_number_for_any_example_is_refused(loss):
    with pytest.raises(InputError, match="must give one number"):
        make_model_files(*with_loss(loss), None)
