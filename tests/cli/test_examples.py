import hashlib
import json
import runpy
import sys
from pathlib import Path

import pytest
import yaml

from benchmarks import digits, heart
from rescind.simulation.hospitals import accuracy
from tests.support.command import rescind, silo_options

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_flambys_heart_split_reaches_076_at_epsilon_4(heart_data, tmp_path):
    result = heart.measure(heart_data, tmp_path, runs=2)
    assert len((tmp_path / "test.csv").read_text().splitlines()) == 254
    assert result["accuracy"] >= 0.76
    assert result["epsilon_spent"] <= 4


def test_the_heart_example_reads_the_files_as_published(heart_data, tmp_path):
    files = {name: heart_data / f"processed.{name}.data" for name in heart.HOSPITALS}
    options = [*silo_options(files), "--dir", tmp_path, "--erase", "person:va:17", "--json"]
    result = rescind("simulate", EXAMPLES / "heart.yaml", *options)
    (remark,) = (line for line in result.stderr.splitlines() if line.startswith("Note"))
    assert remark.endswith("switzerland.data, column 'chol': every value is missing.")
    assert json.loads(result.stdout)["erasures"][0]["guarantee"] == "certified"
    assert accuracy(tmp_path / "model", files["cleveland"]) > 0.65


def test_the_digits_example_forgets_its_threes(tmp_path):
    result = {name: figures["mean"] for name, figures in digits.measure(tmp_path, runs=1).items()}
    assert result["threes_before"] > 0.5
    assert result["threes_after"] == 0
    assert result["others_after"] > 0.75


def test_the_digits_example_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.datasets", None)
    with pytest.raises(SystemExit, match="pip install scikit-learn"):
        runpy.run_path(str(EXAMPLES / "digits.py"))


def test_the_fashion_example_names_its_plugin_as_it_is():
    job, plugin = EXAMPLES / "fashion.yaml", EXAMPLES / "edges.py"
    named = yaml.safe_load(job.read_text())["model"]["plugin"]["sha256"]
    assert named == hashlib.sha256(plugin.read_bytes()).hexdigest()
    sizes = silo_options(dict.fromkeys("abc", 20_000))
    assert rescind("plan", job, "--plugin", plugin, *sizes).exit_code == 0
