import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import rescind
from rescind_core.archive import zipped
from rescind_core.errors import InputError
from rescind_crypto.hashing import content_digest
from rescind_learning.bundle.files import check_files
from rescind_learning.bundle.model import Bundle, UnscoredError
from rescind_learning.bundle.onnx_export import to_onnx
from rescind_learning.training.trial import made_up_inputs
from tests.support import command
from tests.support.data import table_spec
from tests.support.models import SIGNER, plugin, write_bundle

LOW_OR_HIGH = {"label": {"column": "colour", "classes": ["low", "high"]}}
SIZE = {"label": {"column": "size", "range": [10, 30]}}
IMAGES = {"features": {}, "image": {"shape": [1, 14, 14]}}
TOKENS = {"features": {}, "sequence": {"column": "x", "length": 4, "vocabulary": ["a", "b"]}}


@pytest.fixture
def folder(tmp_path):
    weights = np.array([-5, 0, 5, 0, 0, 0], np.float32)
    return write_bundle(tmp_path / "model", table_spec(data=LOW_OR_HIGH), weights)


def files_of(folder, prefix=""):
    return {prefix + file.name: file.read_bytes() for file in folder.iterdir()}


def test_it_loads_in_one_call_and_takes_a_file_or_python_objects(folder, tmp_path):
    (tmp_path / "new.csv").write_text("U;V\n0,5;0\n-1;\n")
    model = rescind.load(str(folder), signer=SIGNER.public.fingerprint)
    for rows in (
        tmp_path / "new.csv",
        [{"u": 0.5, "v": 0}, {"u": -1}],
        {"U": [0.5, -1], "v": [0, None]},
    ):
        found = model.predict(rows)
        assert (found.values, found.classes) == (["high", "low"], ["low", "high"])
        assert found.probabilities[0, 1] == pytest.approx(1 / (1 + np.exp(-5)))
    with pytest.raises(InputError, match="not a table"):
        model.predict([[0.5, 0]])


def test_a_regression_answers_in_the_labels_unit_and_range(tmp_path):
    write_bundle(tmp_path, table_spec(data=SIZE), np.array([2, 0, 0], np.float32))
    assert rescind.load(tmp_path).predict({"u": [-0.25, 1], "v": [0, 0]}).values == [15, 30]


@pytest.mark.parametrize("name", ["encoding.json", "lineage.json", "MODEL_CARD.md"])
def test_a_changed_file_breaks_the_signature(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes() + b" ")
    with pytest.raises(InputError, match=f"{name} is not as it was signed"):
        rescind.load(folder)


def test_a_forged_removed_or_foreign_signature_is_refused(folder):
    with pytest.raises(rescind.RescindError, match="signed by"):
        rescind.load(folder, signer="0" * 64)
    signed = json.loads((folder / "signature.json").read_text())
    del signed["files"]["lineage.json"]
    (folder / "lineage.json").unlink()
    (folder / "signature.json").write_text(json.dumps(signed))
    with pytest.raises(InputError, match="signature on the model is wrong"):
        rescind.load(folder)
    (folder / "signature.json").unlink()
    with pytest.raises(InputError, match=r"signature\.json is missing"):
        rescind.load(folder)
    described = json.loads((folder / "encoding.json").read_text())
    (folder / "encoding.json").write_text(json.dumps(described | {"format": 1}))
    with pytest.raises(rescind.RescindError, match="signed by nobody"):
        rescind.load(folder, signer=SIGNER.public.fingerprint, allow_unsigned=True)


def test_a_plugins_model_runs_no_code_until_the_file_is_named(tmp_path):
    layers = "nn.Sequential(nn.Linear(2, 4), nn.Linear(4, outputs))"
    code, model = plugin(layers, frozen=["0"])
    write_bundle(tmp_path, table_spec(model=model), code=code)
    (tmp_path / "ours.py").write_bytes(code)
    with pytest.raises(InputError, match="--plugin"):
        rescind.load(tmp_path)
    rows = {"u": [1], "v": [1]}
    first, again = (rescind.load(tmp_path, plugin=tmp_path / "ours.py").predict(rows) for _ in "12")
    assert (first.probabilities == again.probabilities).all()  # The frozen layer is not redrawn.


@pytest.mark.parametrize(
    ("data", "model", "shards"),
    [
        (SIZE, {"kind": "mlp"}, 3),
        (IMAGES, {"kind": "cnn"}, 1),
        (TOKENS, {"kind": "transformer", "width": 8, "depth": 1}, 2),
    ],
)
def test_the_onnx_export_predicts_the_same(tmp_path, data, model, shards):
    bundle = rescind.load(write_bundle(tmp_path, table_spec(data=data, model=model), shards=shards))
    session = onnxruntime.InferenceSession(exported := to_onnx(bundle))
    for rows in (1, 9):
        inputs = made_up_inputs(bundle.data, rows).numpy()
        assert session.run(None, {"inputs": inputs})[0] == pytest.approx(
            bundle.outputs(inputs), abs=1e-5
        )
    assert b"rescind_learning" not in exported


def test_the_command_exports_and_the_export_takes_encoded_rows(folder, tmp_path):
    (archive := tmp_path / "model.zip").write_bytes(zipped(files_of(folder)))
    assert command.rescind("export-onnx", archive, "--out", tmp_path / "m.onnx").exit_code == 0
    model, rows = rescind.load(folder), {"u": [0.1, -3], "v": [0, 1]}
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    (theirs,) = session.run(["probabilities"], {"inputs": model.encode(rows)})
    assert theirs == pytest.approx(model.predict(rows).probabilities, abs=1e-6)


def test_an_earlier_export_is_overwritten_before_its_space_is_freed(folder, tmp_path, monkeypatch):
    (out := tmp_path / "m.onnx").write_bytes(b"erased weights")
    freed = []
    monkeypatch.setattr("rescind_learning.bundle.onnx_export.to_onnx", lambda _: b"new")
    monkeypatch.setattr(Path, "write_bytes", lambda path, _: freed.append(path.read_bytes()))
    assert command.rescind("export-onnx", folder, "--out", out).exit_code == 0
    assert freed == [bytes(14)]


def test_changed_weights_cannot_pass_as_an_unsigned_folder_of_format_1(folder, tmp_path):
    network = rescind.load(folder).network
    weights = network.serialise(np.array([5, 0, -5, 0, 0, 0], np.float32))
    (folder / "weights.safetensors").write_bytes(weights)
    (folder / "signature.json").unlink()
    described = json.loads((folder / "encoding.json").read_text())
    described |= {"format": 1, "weights": content_digest(weights)}
    (folder / "encoding.json").write_text(json.dumps(described))
    (rows := tmp_path / "new.csv").write_text("u,v\n1,0\n")
    with pytest.raises(InputError, match="is not signed"):
        rescind.load(folder)
    for arguments in (("predict", folder, rows), ("export-onnx", folder)):
        assert "--allow-unsigned" in command.rescind(*arguments, "--out", tmp_path / "out").stderr
    assert not (tmp_path / "out").exists()
    assert rescind.load(folder, allow_unsigned=True).predict(rows).values == ["low"]
    command.rescind("predict", folder, rows, "--out", tmp_path / "out", "--allow-unsigned")
    assert (tmp_path / "out").read_text().splitlines()[1].startswith("low")


def test_a_zip_file_is_checked_as_a_folder_is(folder, tmp_path):
    archive, files = tmp_path / "model.zip", files_of(folder, "mine/model/")
    archive.write_bytes(zipped(files | {"mine/new.csv": b"u,v"}))
    assert rescind.load(archive).predict({"u": [1], "v": [0]}).values == ["high"]
    for content, error in (
        (zipped(files | {"mine/model/MODEL_CARD.md": b""}), "not as it was signed"),
        (zipped(files | files_of(folder, "old/")), "more than one model"),
        (zipped({"new.csv": b"u,v"}), "holds no model"),
        (zipped(files)[:-30], "cannot be read as a ZIP file"),
    ):
        archive.write_bytes(content)
        with pytest.raises(InputError, match=error):
            rescind.load(archive)


def test_files_in_memory_are_checked_and_make_a_model(folder):
    files, signer = files_of(folder), SIGNER.public.fingerprint
    contents = check_files(files | {"unsigned.txt": b""}, origin="the download", signer=signer)
    assert contents.files == files
    assert Bundle(contents, None).predict({"u": [1], "v": [0]}).values == ["high"]
    with pytest.raises(rescind.RescindError, match="model in the download is signed by"):
        check_files(files, origin="the download", signer="0" * 64)
    with pytest.raises(InputError, match="not as it was signed"):
        check_files(files | {"lineage.json": b"[1]"}, origin="the download")


def test_a_probability_equal_to_the_threshold_is_positive(folder):
    model, rows = rescind.load(folder), {"u": [-0.1, 0.1, 0.2], "v": [0, 0, 0]}
    exact = model.predict(rows).probabilities[1, 1]
    assert model.predict(rows, threshold=exact).values == ["low", "high", "high"]
    assert model.predict(rows, threshold=np.nextafter(exact, 1)).values == ["low", "low", "high"]
    assert model.predict(rows, threshold=0).values == ["high"] * 3
    assert model.predict(rows, threshold=1).values == ["low"] * 3


def test_an_unscored_row_keeps_its_columns_and_gets_no_class_from_a_threshold(folder):
    model = rescind.load(folder)
    model.outputs = lambda _: np.array([[0.7, 0.3], [np.nan, np.nan]])
    with pytest.raises(UnscoredError) as raised:
        model.predict({"id": ["a", "b"], "u": [0, 0], "v": [0, 0]}, keep="id", threshold=0.2)
    found = raised.value.predictions
    assert (found.values, found.kept) == (["high", ""], {"id": ["a", "b"]})


@pytest.mark.parametrize(
    ("data", "options", "error"),
    [
        (LOW_OR_HIGH, {"threshold": -0.1}, "not a probability"),
        (LOW_OR_HIGH, {"threshold": 20}, "not a probability"),
        ({}, {"threshold": 0.5}, "has 3 classes"),
        (SIZE, {"threshold": 0.5}, "predicts a number"),
        (IMAGES, {"keep": ["id"]}, "no column 'id' to keep"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(tmp_path, data, options, error):
    with pytest.raises(InputError, match=error):
        rescind.load(write_bundle(tmp_path, table_spec(data=data))).predict([], **options)


def test_a_cnn_of_an_earlier_format_is_the_pooled_one(tmp_path):
    spec = table_spec(data=IMAGES, model={"kind": "cnn", "variant": "pooled"})
    images = np.random.default_rng(0).integers(256, size=(2, 14, 14), dtype=np.uint8)
    expected = rescind.load(write_bundle(tmp_path, spec)).predict(images).probabilities
    stored = json.loads((tmp_path / "encoding.json").read_text()) | {"format": 1}
    (tmp_path / "encoding.json").write_text(json.dumps(stored | {"model": {"kind": "cnn"}}))
    (tmp_path / "signature.json").unlink()
    model = rescind.load(tmp_path, allow_unsigned=True)
    assert (model.predict(images).probabilities == expected).all()
    assert model.network.shapes["hidden1.weight"] == (64, 512)
