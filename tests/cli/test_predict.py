import csv

import numpy as np
import pytest

from rescind_core.archive import zipped
from tests.support.command import rescind
from tests.support.data import table_spec
from tests.support.models import write_bundle


@pytest.fixture
def predict(tmp_path):
    """The model picks its first class for a low u, and its second for a high one."""

    def predict(text, *options, classes=("low", "high"), out="out.csv", spoil=None, **data):
        spec = table_spec(data={"label": {"column": "colour", "classes": list(classes)}, **data})
        weights = np.array([-5, 0, 5, 0, 0, 0], np.float32)
        write_bundle(tmp_path, spec, weights)
        for name, content in (spoil or {}).items():
            (tmp_path / name).write_bytes(content)
        (tmp_path / "in.csv").write_text(text, newline="")
        result = rescind(
            "predict", tmp_path, tmp_path / "in.csv", "--out", tmp_path / out, *options
        )
        if result.exit_code:
            assert (result.exit_code, (tmp_path / "in.csv").read_text()) == (2, text)
            return result.stderr
        predict.notes = result.stderr
        with (tmp_path / out).open(newline="") as file:
            return list(csv.reader(file))

    return predict


def test_it_writes_a_row_for_each_row_in_order_with_no_label_or_id(predict):
    header, *rows = predict("v,u\n0,1\n0,-1\n0,\n")
    assert header == ["prediction", "p_low", "p_high"]
    assert [row[0] for row in rows] == ["high", "low", "low"]
    assert [float(row[2]) for row in rows] == pytest.approx([1, 0, 0.5], abs=1e-4)


def test_an_empty_row_between_rows_is_skipped_but_not_silently(predict):
    assert len(predict("u,v\n1,0\n1,0\n\n,\n")) == 3
    assert predict.notes == ""
    assert len(predict("u,v\n1,0\n,\n1,0\n")) == 3
    assert "line 3" in predict.notes


@pytest.mark.parametrize("text", ["p1,1,0,low\n", "p1,1,0\n", "1,0\n"])
def test_a_file_with_no_header_may_lack_the_label(predict, text):
    assert predict(text, columns=["id", "u", "v", "colour"])[1][0] == "high"


def test_a_class_name_cannot_become_a_formula(predict):
    rows = predict("u,v\n-1,0\n1,0\n", classes=["-1", "=cmd()"])
    assert [row[0] for row in rows[1:]] == ["-1", "'=cmd()"]


@pytest.mark.parametrize("out", ["in.csv", "weights.safetensors"])
def test_it_does_not_overwrite_its_input(predict, out):
    assert "would overwrite" in predict("u,v\n1,0\n", out=out)


def test_a_missing_column_or_a_damaged_model_is_explained(predict):
    assert "no column 'v'" in predict("u\n1\n")
    assert "Cannot write" in predict("u,v\n1,0\n", out=".")
    assert "is damaged" in predict("u,v\n1,0\n", spoil={"weights.safetensors": b"junk"})


def test_kept_columns_come_first_in_the_order_asked_and_as_the_file_has_them(predict, monkeypatch):
    monkeypatch.setattr("rescind.output.predictions._ROWS_AT_ONCE", 2)
    text = 'ID,u,v,ward\n007,1.0,0,aB\n\n7,-1,0,"a, ""b""\nc"\nID,u,v,ward\n7,,,\n'
    rows = predict(text, "--keep", "ward", "--keep", "id", "--keep", "u", "--keep", "Id")
    assert [row[:4] for row in rows] == [
        ["ward", "id", "u", "prediction"],
        ["aB", "007", "1.0", "high"],
        ['a, "b"\nc', "7", "-1", "low"],
        ["", "7", "", "low"],
    ]


def test_a_kept_formula_stays_text_and_a_number_stays_a_number(predict):
    cells = {
        "=1+1": "'=1+1",
        "@a": "'@a",
        "-1+A1": "'-1+A1",
        "a;=b": "a;'=b",
        "a\n=b": "a\n'=b",
        "-1.5e3": "-1.5e3",
        "-0,5": "-0,5",
        "a-b": "a-b",
    }
    rows = predict("=x,u,v\n" + "".join(f'"{cell}",0,0\n' for cell in cells), "--keep", "=x")
    assert [row[0] for row in rows] == ["'=x", *cells.values()]


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("ward", "no column 'ward' to keep. It has: id, u, v, Prediction, p_high, a, A"),
        ("", "no column '' to keep"),
        ("id, u", "--keep id --keep u"),
        ("Prediction", "its own column of that name"),
        ("p_high", "its own column of that name"),
        ("a", "two columns named 'a'"),
    ],
)
def test_a_column_that_cannot_be_kept_is_explained(predict, tmp_path, name, error):
    assert error in predict("id,u,v,Prediction,p_high,a,A,\n1,1,0,x,x,x,x,\n", "--keep", name)
    assert not (tmp_path / "out.csv").exists()


def test_a_file_with_no_header_keeps_the_columns_that_it_has(predict):
    columns = ["id", "u", "v", "colour"]
    assert predict("01,1,0\n", "--keep", "id", columns=columns)[1][:2] == ["01", "high"]
    assert "no column 'id' to keep" in predict("1,0\n", "--keep", "id", columns=columns)


def test_a_threshold_changes_the_prediction_and_not_the_probabilities(predict):
    text = "u,v\n-1,0\n-0.1,0\n0.1,0\n"
    usual, eager = predict(text), predict(text, "--threshold", "0.2")
    assert [row[0] for row in usual[1:]] == ["low", "low", "high"]
    assert [row[0] for row in eager[1:]] == ["low", "high", "high"]
    assert [row[1:] for row in eager] == [row[1:] for row in usual]
    assert "not a probability" in predict(text, "--threshold", "nan")


def test_it_takes_a_zip_file_and_does_not_overwrite_it(tmp_path):
    folder, archive = write_bundle(tmp_path / "model", table_spec()), tmp_path / "model.zip"
    archive.write_bytes(packed := zipped({f.name: f.read_bytes() for f in folder.iterdir()}))
    (rows := tmp_path / "in.csv").write_text("u,v\n1,0\n")
    for model in (folder, archive):
        assert rescind("predict", model, rows, "--out", f"{model}.csv").exit_code == 0
    assert (tmp_path / "model.zip.csv").read_text() == (tmp_path / "model.csv").read_text()
    assert "would overwrite" in rescind("predict", archive, rows, "--out", archive).stderr
    assert archive.read_bytes() == packed
