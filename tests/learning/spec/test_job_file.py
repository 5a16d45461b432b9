from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rescind_core.errors import InputError
from rescind_learning.spec.job_file import Spec
from rescind_learning.spec.loader import as_yaml, parse_job, read_job_file

JOB = """\
name: loans
data:
  label: {column: defaulted, classes: [no, yes]}
  features:
    country: {categories: [NO, SE, 010]}
    age: {range: [18, 1e2]}
model: {kind: logistic}
privacy: {epsilon: 4, delta: 1e-5}
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "job.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_job_file(tmp_path / "job.yaml")

    return read


def test_words_and_numbers_mean_what_their_author_meant(read):
    spec = read(JOB)
    assert list(spec.data.label.classes) == ["no", "yes"]
    assert spec.data.features["country"].categories == ("NO", "SE", "010")
    assert spec.data.features["age"].range == (18, 100)
    assert spec.privacy.delta == 1e-5


def test_a_job_saved_on_windows_is_the_same_job(read):
    assert read("\ufeff" + JOB.replace("\n", "\r\n")) == read(JOB)


def test_privacy_is_off_only_if_the_job_says_none(read):
    line = "privacy: {epsilon: 4, delta: 1e-5}"
    assert read(JOB.replace(line, "privacy: none")).privacy is None
    for careless in ("", "privacy:", "privacy: {}", "privacy: null"):
        with pytest.raises(InputError, match="privacy"):
            read(JOB.replace(line, careless))


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("model:", "modle:", "modle: unknown key"),
        ("epsilon: 4", "epsilon: -4", "privacy.epsilon"),
        ("epsilon: 4", "epsilon: nan", "privacy.epsilon"),
        ("epsilon: 4", "epsilon: 4, epsilon: 40", "stands twice"),
        ("delta: 1e-5", "delta: 1e5", "privacy.delta"),
        ("[18, 1e2]", "[100, 18]", "lowest, highest"),
        ("{range: [18, 1e2]}", "{}", "either range"),
        ("age:", "defaulted:", "stands twice"),
        ("[no, yes]", "[no]", "classes"),
        ("[no, yes]", "{a: [1], b: [1]}", "stands twice"),
        ("logistic", "cnn", "needs data.image"),
        ("logistic", "forest", "'forest'"),
        ("  features:", "\tfeatures:", "line 4"),
        (JOB, "", "the file"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(read, right, wrong, cause):
    with pytest.raises(InputError) as raised:
        read(JOB.replace(right, wrong))
    assert cause in raised.value.cause
    assert "Correct" in raised.value.remedy


def test_all_mistakes_are_named_at_once(read):
    with pytest.raises(InputError, match=r"(?s)model\.kind.*privacy\.epsilon"):
        read(JOB.replace("logistic", "tree").replace("epsilon: 4", "epsilon: four"))


def test_a_python_tag_builds_no_object(read):
    assert read(JOB.replace("name: loans", "name: !!python/name:os.getcwd loans")).name == "loans"


def test_a_file_in_another_encoding_is_named(read):
    with pytest.raises(InputError, match="UTF-8"):
        read(JOB.encode("utf-16"))


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[3] / "examples").glob("*.yaml")))
def test_the_examples_survive_the_trip_to_the_coordinator(path):
    spec = read_job_file(path)
    assert Spec.model_validate_json(spec.model_dump_json()) == spec
    assert parse_job(as_yaml(spec)) == spec


def test_a_job_is_written_without_its_defaults(read):
    assert as_yaml(read(JOB)) == (
        "name: loans\n"
        "data:\n"
        "  label: {column: defaulted, classes: ['no', 'yes']}\n"
        "  features:\n"
        "    country: {categories: ['NO', SE, '010']}\n"
        "    age: {range: [18, 100]}\n"
        "model: {kind: logistic}\n"
        "privacy: {epsilon: 4}\n"
    )


def test_a_pinned_model_and_empty_sections_are_written_so_that_they_are_read_back():
    settings = {"hidden_size": 8, "layer_norm_eps": 1e-12, "hidden_act": "gelu"}
    backbone = {"architecture": "bert", "pooling": "mean", "tokeniser_bytes": 9}
    backbone["settings"] = settings | {"sinusoidal_pos_embds": False}
    spec = Spec(
        name="notes",
        data={"text": {"column": "note"}, "label": {"column": "y", "range": [0, 1.5]}},
        model={"kind": "pretrained", "name": "a/b", "sha256": "1" * 64, "backbone": backbone},
        privacy="none",
        refresh={},
        governance={"silos": {"bern": {}}, "purpose": "First line.\nSecond: #line"},
    )
    assert parse_job(as_yaml(spec)).model_dump_json() == spec.model_dump_json()


@given(st.lists(st.text(max_size=8), min_size=1, max_size=3))
@example(["", "~", "null", "a: b", "\x85", " x ", "<<", "*a", "?", "a\n\nb", "\u2028"])
def test_any_text_is_written_so_that_it_is_read_back(values):
    spec = parse_job(JOB)
    spec = spec.model_copy(update={"data": spec.data.model_copy(update={"missing": (*values,)})})
    assert parse_job(as_yaml(spec)) == spec


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("logistic}", "logistic}\nevaluation:\n  groups:\n    - age\n    - WRONG"),
        ("logistic}", "logistic}\nevaluation:\n  groups: [age]\n  bands:\n    WRONG: [40]"),
        ("logistic}", "logistic}\nstatistics:\n  columns:\n    - age\n    - WRONG"),
        ("logistic}", "logistic}\ntraining:\n  class_weights:\n    yes: 2\n    WRONG: 1"),
        ("{kind: logistic}", "\n  kind: additive\n  pairs:\n  - [age, country]\n  - [age, WRONG]"),
        ("    age:", "  columns: [defaulted, country, age]\n  attributes:\n    WRONG:"),
        ("1e2]}", "1e2]}\n    WRONG: {range: [0, 1]}\n  columns: [defaulted, country, age]"),
        ("data:", "data:\n  columns: [defaulted, country, age]\n  person: WRONG"),
        ("  label: {column: defaulted", "  columns: [country, age]\n  label: {column: WRONG"),
        ("[18, 1e2]}", "\n      [18,\n       WRONG]}"),
    ],
)
def test_a_wrong_name_is_placed_at_its_own_line(right, wrong):
    text = JOB.replace(right, wrong)
    with pytest.raises(InputError) as raised:
        parse_job(text)
    ((line, problem),) = raised.value.problems
    assert "WRONG" in problem
    assert "WRONG" in text.splitlines()[line - 1]
