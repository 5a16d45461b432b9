"""The reference pages that `make docs` writes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from docs import generate
from rescind_learning.spec.job_file import Spec


@pytest.mark.parametrize("name", ["commands.md", "job-file.md"])
def test_the_page_is_up_to_date(name):
    path = generate.REFERENCE / name
    assert path.read_text("utf-8") == generate.pages()[path], "Run `make docs`."


def test_every_job_key_has_a_description():
    assert [key.path for key in generate.job_keys() if not key.meaning] == []


def test_every_field_of_the_schema_is_listed():
    schema = Spec.model_json_schema()
    parts = (part for name, part in schema["$defs"].items() if not name.endswith("Backbone"))
    fields = {name for part in (schema, *parts) for name in part["properties"]}
    assert {key.path.split(".")[-1] for key in generate.job_keys()} == fields


def test_a_key_comes_with_its_limits_and_its_default():
    keys = {key.path: (key.type, key.default) for key in generate.job_keys()}
    assert keys["data.holdout"] == ("number from 0 to 0.9", "0.2")
    assert keys["privacy.epsilon"] == ("number above 0, up to 1,000", "Required")
    assert keys["erasure.rounds"] == ("whole number from 1 to 100,000", "2")
    assert keys["data.features.NAME.range"] == ("list of 2 numbers", "")


def test_the_commands_page_does_not_depend_on_who_generates_it(tmp_path):
    elsewhere = {
        "HOME": str(tmp_path),
        "XDG_STATE_HOME": str(tmp_path / "state"),
        "RESCIND_DIR": str(tmp_path / "party"),
        "COLUMNS": "30",
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "FORCE_COLOR": "1",
    }
    code = "import json; from docs import generate; print(json.dumps(generate.commands_page()))"
    page = subprocess.check_output(
        [sys.executable, "-c", code], cwd=Path(__file__).parents[2], env=os.environ | elsewhere
    )
    assert json.loads(page) == generate.commands_page()
