"""An additive model's reasons and curves, and a survival model's output."""

import csv
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import pytest

import rescind
from rescind_core.errors import InputError
from rescind_learning.bundle.effects import Effects
from rescind_learning.bundle.onnx_export import to_onnx
from rescind_learning.models.factory import build_network
from rescind_learning.models.numpy_inference import DenseModel
from rescind_learning.training.trial import made_up_inputs
from tests.support import command
from tests.support.models import write_bundle
from tests.support.training import spec_of

FEATURES = {"=u<b>": {"range": [1, 1000], "scale": "log"}, "v": {"categories": ["x", "<y&"]}}
MODEL = {"kind": "additive", "pairs": [["=u<b>", "v"]]}
SURVIVAL = {
    "time": {"column": "t", "range": [0, 9], "steps": 3},
    "event": {"column": "y", "values": [1]},
}


def weights_of(spec):
    network = build_network(spec.model, spec.data)
    weights = network.current()
    weights[: network.trained] = np.random.default_rng(0).normal(0, 0.2, network.trained)
    return weights


@pytest.mark.parametrize("label", [{"classes": [0, 1]}, {"range": [0, 500]}])
def test_a_rows_effects_add_up_to_its_output(label):
    spec = spec_of({"column": "y", **label}, FEATURES, MODEL)
    model, inputs = (
        DenseModel(spec.model, spec.data, weights_of(spec)),
        made_up_inputs(spec.data, 20).numpy(),
    )
    outputs = model.outputs(inputs)
    own = outputs[:, 1] - outputs[:, 0] if "classes" in label else 250 * outputs[:, 0]
    effects = Effects.of(spec.model, model).on(inputs, np.full(20, outputs.shape[1] - 1))
    assert np.ptp(own - effects.sum(axis=1)) < 1e-4 * np.ptp(own)


def test_predict_writes_the_risk_the_survival_and_the_reasons(tmp_path):
    spec = spec_of(SURVIVAL, FEATURES, MODEL)
    folder = write_bundle(tmp_path / "model", spec, weights_of(spec))
    (file := tmp_path / "new.csv").write_text(
        "=u<b>,v\n" + "".join(f"{3**n},x\n" for n in range(7))
    )
    command.rescind("predict", folder, file, "--out", tmp_path / "out.csv", "--reasons", 1)
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["risk", "survival_3", "survival_6", "survival_9", "reason_1", "effect_1"]
    figures = np.array([row[:4] for row in rows], float)
    assert figures[:, 0] == pytest.approx(1 - figures[:, 1:].mean(axis=1))
    assert (np.diff(figures[:, 1:]) < 0).all()
    assert "'=u<b>" in {row[4][:6] for row in rows}
    model = rescind.load(folder)
    (exported,) = onnxruntime.InferenceSession(to_onnx(model)).run(
        None, {"inputs": model.encode(file)}
    )
    assert exported == pytest.approx(figures, abs=1e-5)


def test_the_curves_show_users_text_as_text_and_are_signed(tmp_path):
    spec = spec_of({"column": "y", "classes": [0, 1, 2]}, FEATURES, MODEL)
    file = write_bundle(tmp_path, spec, weights_of(spec)) / "curves.svg"
    texts = set(ElementTree.parse(file).getroot().itertext())  # noqa: S314
    assert {"=u<b>", "<y&", "31.6", "=u<b> and v: 2, along =u<b>"} <= texts
    file.write_bytes(file.read_bytes() + b" ")
    with pytest.raises(InputError, match="not as it was signed"):
        rescind.load(tmp_path)


def test_a_model_whose_effects_do_not_add_up_gives_no_reasons(tmp_path):
    model = rescind.load(write_bundle(tmp_path, spec_of(SURVIVAL, FEATURES, "mlp")))
    with pytest.raises(InputError, match="additive"):
        model.predict({"=u<b>": [1], "v": ["x"]}, reasons=1)
