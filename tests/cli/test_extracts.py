"""What the commands say of ids and extracts."""

import json

import pytest

from rescind.api.silo import Silo, review
from rescind_core.errors import RescindError
from rescind_silo.admin import inbox
from tests.support.command import JOB, rescind
from tests.support.data import table_rows, table_spec, write_table
from tests.support.desk import Desk

ROWS = table_rows("bern", 40)


@pytest.fixture(autouse=True)
def no_coordinator(monkeypatch):
    async def unreachable(state_dir):
        raise RescindError("It is away.", "Wait.")

    monkeypatch.setattr(inbox, "fetch", unreachable)
    monkeypatch.setattr(Silo, "_sync", lambda silo: None)


def approved(folder, spec=None):
    desk = Desk(folder, spec, ROWS)
    desk.silo.approve(desk.submit(), digest=desk.digest)
    return desk, lambda *arguments: rescind("silo", *arguments, "--dir", desk.silo.state_dir.folder)


def words(result):
    return " ".join(f"{result.stdout} {result.stderr}".split())


def test_check_counts_persons_and_names_the_ids_that_look_alike(tmp_path):
    (job := tmp_path / "job.yaml").write_text(JOB)
    ids = ["1042", "1042.0", "3e3", "3000", "ab-1", "AB-1", "007", "7"]
    file = write_table(tmp_path / "a.csv", [(id, 0, 0, "red") for id in ids])
    found = json.loads(rescind("check", job, file, "--json").stdout)
    assert (found["ok"], found["persons"], found["unit"]) == (True, 7, "person")
    assert "'3e3' and '3000'; 'ab-1' and 'AB-1'; '007' and '7'" in found["notes"][0]


def test_status_shows_bad_cells_and_a_refused_extract_until_it_is_accepted(tmp_path):
    desk, silo = approved(tmp_path)
    write_table(desk.file, [(ROWS[0][0].lower(), "x", 0, "red"), *ROWS[1:]])
    (found,) = json.loads(silo("status", "--json").stdout)["extracts"]
    assert (found["count"], found["respelt"], found["refused"]) == (40, 1, None)
    assert "line 2, column 'u'" in found["faults"][0]
    assert "1 of 40 values are not numbers" in words(silo("status"))

    write_table(desk.file, ROWS[:10])
    assert silo("accept-extract").exit_code == 2
    assert "lacks 30 of the 40 persons" in words(silo("status"))
    assert silo("accept-extract", "--yes").exit_code == 0
    (found,) = json.loads(silo("status", "--json").stdout)["extracts"]
    assert (found["count"], found["refused"], found["faults"]) == (10, None, [])


def test_another_spelling_is_erased_only_on_the_administrators_word(tmp_path):
    desk, silo = approved(tmp_path)
    erase = ("erase", "--person", ROWS[7][0].lower(), "--yes")
    assert "only another spelling" in words(silo(*erase))
    assert not desk.silo.requests("colours").is_erased(ROWS[7][0])
    assert silo(*erase, "--even-if-absent").exit_code == 0
    assert desk.silo.requests("colours").is_erased(ROWS[7][0])


def test_without_an_id_column_the_unit_is_called_a_row(tmp_path):
    desk, silo = approved(tmp_path, table_spec(data={"person": None}))
    (job := tmp_path / "job.yaml").write_text(JOB.replace("person: id", "holdout: 0.2"))
    for result in (
        rescind("check", job, desk.file),
        silo("register", "colours", desk.file, "--rows", "--epsilon", 4),
        silo("review", "colours"),
        silo("status"),
    ):
        assert "the unit is the row" in words(result)
    silo("erase", "--person", "3", "--yes")
    assert "erase a row at bern" in words(silo("status"))


def test_the_review_shows_the_whole_data_section(tmp_path, capsys):
    features = {"u": {"categories": ["A1"], "missing": ["B2\nC3"]}, "v": {"range": [-7, 9]}}
    desk = Desk(tmp_path, table_spec(data={"missing": ["D4"], "features": features}), ROWS)
    document = desk.submit()
    print(review.of_a_job(desk.silo, desk.digest, document))
    shown = capsys.readouterr().out
    assert [
        text for text in ("A1", r"B2\nC3", "D4", "-7", "green", "0.2") if text not in shown
    ] == []


def test_the_review_names_the_classes_that_the_job_will_not_see(tmp_path, capsys):
    desk = Desk(tmp_path, table_spec(), ROWS)
    desk.silo.requests("colours").erase_class(desk.spec.data, "red")
    document = desk.submit()
    print(review.of_a_job(desk.silo, desk.digest, document))
    assert "erased or restricted classes: 'red'" in " ".join(capsys.readouterr().out.split())
