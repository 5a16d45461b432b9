"""Amounts, dates, codes and follow-up times, as files have them."""

import numpy as np
import pytest
import yaml
from pydantic import ValidationError

from rescind_core.errors import InputError
from rescind_learning.data.drafting import draft
from rescind_learning.data.encoding import Encoder
from rescind_learning.data.sources import read_source
from rescind_learning.data.sources.site import Site, locate
from rescind_learning.spec.loader import parse_job
from tests.support.training import encoder_of, spec_of

CLASSES = {"column": "y", "classes": [0, 1]}
STAY = {"stay": {"days_between": ["from", "to"], "range": [0, 10]}}
SURVIVAL = {"time": {"column": "t", "range": [0, 10]}, "event": {"column": "y", "values": ["dead"]}}
nan = np.nan


def cells(feature, values, **source):
    encoder = encoder_of(spec_of(CLASSES, {"u": feature}).data, {"u": values}, **source)
    return pytest.approx(encoder.cells[:, 0].tolist(), abs=1e-6, nan_ok=True)


def test_a_logarithmic_scale_takes_positive_ranges_and_those_around_zero():
    assert cells({"range": [1, 100], "scale": "log"}, [1, 10, 1000, 0, ""]) == [-1, 0, 1, -1, nan]
    assert cells({"range": [-99, 99], "scale": "log"}, [-99, -9, 0, 9]) == [-1, -0.5, 0, 0.5]


def test_every_form_of_a_date_that_cannot_be_misread_means_the_same():
    forms = ["2027-01-03", "2027-01-03 00:00:00", "2027-01-03T00:00+01:00", "20270103", "3.1.2027"]
    forms += ["2027/01/03", "03-Jan-2027", "03JAN2027", " 03.01.2027 00:00"]
    assert cells({"dates": ["2027-01-01", "2027-01-05"]}, forms) == [0] * len(forms)


@pytest.mark.parametrize("cell", ["03/01/2027", "3.1.27", "46390", "2027-02-30"])
def test_any_other_needs_the_site_file(cell):
    feature = {"dates": ["2027-01-01", "2027-01-05"]}
    with pytest.raises(InputError, match=f"row 2, column 'u': '{cell}' is not a date"):
        cells(feature, [cell])
    assert cells(feature, ["01/03/2027"], date_format="%m/%d/%Y") == [0]


@pytest.mark.parametrize("format", ["%d/%m/%y", "dd/mm/yyyy", "%m/%Y", "%d%d%Y"])
def test_a_sites_format_must_keep_the_whole_date(format):
    with pytest.raises(ValidationError, match="all of the year"):
        Site(dates=format)


def test_the_days_between_two_dates_are_blank_if_either_is():
    columns = {"from": ["2027-02-26", "", "2027-01-01"], "to": ["2027-03-03", "2027-03-03", "x"]}
    encoder = encoder_of(spec_of(CLASSES, STAY).data, columns)
    reading = encoder.reading("stay")
    assert reading.values.tolist() == pytest.approx([0, nan, nan], nan_ok=True)
    assert (reading.missing, reading.unknown) == (1, 1)
    with pytest.raises(InputError, match="row 4, column 'to'"):
        encoder.inputs()


def test_codes_are_grouped_by_prefix_and_unlisted_ones_share_an_input():
    feature = {"categories": ["250", "038", "E11"], "prefix": 3, "missing": ["none"]}
    values = ["250.83", "25083", "38", "38.9", " e11.9", "V57", "", "none"]
    assert cells(feature, values) == [0, 0, 1, 1, 2, 3, nan, nan]


def test_an_event_after_the_range_counts_as_none():
    columns = {
        "u": [0] * 5,
        "t": [5, 5, 10, 11, ""],
        "y": ["Dead", "alive", "dead", "dead", "dead"],
    }
    encoder = encoder_of(spec_of(SURVIVAL, {"u": {"range": [0, 1]}}).data, columns)
    labels = encoder.labels()
    assert labels[:4].tolist() == [[0, 1], [0, 0], [1, 1], [1, 0]]
    assert encoder.label.is_present(labels).tolist() == [True] * 4 + [False]


def test_an_event_in_other_codes_is_refused_and_not_read_as_none():
    data = spec_of(SURVIVAL, {"u": {"range": [0, 1]}}).data
    with pytest.raises(InputError, match="none of its values is dead"):
        encoder_of(data, {"u": [0, 0], "t": [1, 2], "y": [0, 1]}).labels()


@pytest.mark.parametrize("column", ["to", "id", "y"])
def test_no_feature_reads_the_id_or_the_answer(column):
    label = SURVIVAL | {"time": {"column": "t", "days_between": ["from", "to"], "range": [0, 9]}}
    age = {"age": {"days_between": ["born", "from"], "range": [0, 9]}}
    assert spec_of(label, age).data.input_columns == ["born", "from"]
    with pytest.raises(ValidationError, match="the id or the label"):
        spec_of(
            label, {"age": age["age"] | {"days_between": ["born", column]}}, data={"person": "id"}
        )


def test_draft_proposes_logarithms_dates_and_prefixes_that_read_its_own_file(tmp_path):
    rows = [
        f"{2 ** (n % 20)},2026-01-{1 + n % 20:02},2026-02-{1 + n % 7:02},{400 + n % 3}.{n},"
        f"E1{n % 2}.{n},{n % 28 + 1}/1/2026,{n % 2}"
        for n in range(400)
    ]
    rows[0] = f"{10**9}{rows[0][1:]}"
    (file := tmp_path / "a.csv").write_text("\n".join(["cost,in,out,diag_1,cause,seen,y", *rows]))
    text = draft(locate(file), label=None, person=None)
    spec = parse_job(f"name: a\nprivacy: none\n{text}")
    features = yaml.safe_load(text)["data"]["features"]
    assert (spec.model.kind, features["cost"]["scale"]) == ("additive", "log")
    assert features["in to out"]["days_between"] == ["in", "out"]
    assert features["diag_1"] == {"prefix": 3, "categories": [400, 401, 402]}
    assert features["cause"] == {"prefix": 3, "categories": ["E10", "E11"]}
    assert "# seen: left out, as its dates may be read two ways" in text
    encoder = Encoder(read_source(file, spec.data), spec.data)
    assert (np.isnan(encoder.cells).any(), encoder.notes) == (False, [])
