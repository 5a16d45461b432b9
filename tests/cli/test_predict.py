import csv

import numpy as np
import pytest

from tests.support.command import rescind
from tests.support.data import table_spec
from tests.support.models import write_bundle


@pytest.fixture
def predict(tmp_path):
    """The model picks its first class for a low u, and its second for a high one."""

    def predict(text, classes=("low", "high"), out="out.csv", spoil=None, **data):
        spec = table_spec(data={"label": {"column": "colour", "classes": list(classes)}, **data})
        weights = np.array([-5, 0, 5, 0, 0, 0], np.float32)
        write_bundle(tmp_path, spec, weights)
        for name, content in (spoil or {}).items():
            (tmp_path / name).write_bytes(content)
        (tmp_path / "in.csv").write_text(text)
        result = rescind("predict", tmp_path, tmp_path / "in.csv", "--out", tmp_path / out)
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
