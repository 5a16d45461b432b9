"""Datasets that format 2 registered under odd spellings. Never remake these files.

In each, the first person is erased and the second restricted. `positions.json` has the ids as that
release read them, with the positions that it gave them. Its keys serve this test alone.
"""

import json
import shutil
from pathlib import Path

import openpyxl
import pytest

from rescind_ledger.entries.silo import Requested
from rescind_silo.data.extracts import ExtractRefusedError
from rescind_silo.rules.row_filter import unmatched
from tests.support.data import table_spec
from tests.support.desk import Desk
from tests.support.federation import entries
from tests.support.registered import Registered, write_ids

STORED = Path(__file__).parent / "format2-spellings"
POSITIONS = json.loads((STORED / "positions.json").read_text())
RESPELT = {
    "float": ["1042", "1043", "1044"],
    "decimal": ["01042", "01043", "01044"],
    "marked": ["7", "8", "9"],
    "padded": ["P-42", "P-43", "P-44"],
    "cased": ["ab-1", "ab-2", "ab-3"],
}


@pytest.fixture
def upgraded(tmp_path):
    shutil.copytree(STORED / "silo", tmp_path / "silo")
    return lambda name, ids: Registered(write_ids(tmp_path / "a.csv", ids), name=name)


@pytest.mark.parametrize("name", RESPELT)
@pytest.mark.parametrize("deleted", [0, 1])
def test_lists_and_positions_outlast_the_upgrade_and_a_respelling(upgraded, name, deleted):
    ids, positions = zip(*POSITIONS[name].items(), strict=True)
    silo = upgraded(name, ids[deleted:])
    assert silo.positions() == [None, None, positions[2]][deleted:]
    assert silo.positions(RESPELT[name]) == [None, None, positions[2]]
    assert silo.requests.is_erased(RESPELT[name][0])
    assert silo.requests.lift_person(RESPELT[name][1])
    assert silo.positions() == [None, *positions[1:]]


@pytest.mark.parametrize("name", RESPELT)
def test_the_first_extract_may_be_respelt_already(upgraded, name):
    silo = upgraded(name, RESPELT[name])
    assert [position is None for position in silo.positions()] == [True, True, False]
    silo.requests.lift_person(RESPELT[name][1])
    assert silo.positions()[1] == list(POSITIONS[name].values())[1]


def test_a_number_that_was_read_without_its_format_is_the_same_person(upgraded, tmp_path):
    sheet = openpyxl.Workbook().active
    for row in (["id", "x", "y"], [42, 1, 0], [43, 1, 0], [44, 1, 0]):
        sheet.append(row)
        sheet.cell(sheet.max_row, 1).number_format = '"P-"0000'
    sheet.parent.save(tmp_path / "a.xlsx")
    silo = Registered(tmp_path / "a.xlsx", name="excel")
    assert silo.positions() == [None, None, POSITIONS["excel"]["44"]]
    assert silo.requests.is_erased("P-0042")


def test_a_prefix_that_cannot_be_guessed_is_found_by_filing_again(upgraded):
    silo = upgraded("prefixed", ["42", "44"])
    in_memory = silo.extracts.known()
    assert silo.requests.erase_person("P-0042")
    assert in_memory.among(silo.state_dir.settings().suppressed["prefixed"]).tolist() == [
        True,
        False,
    ]
    assert [position is None for position in silo.positions()] == [True, False]


@pytest.mark.parametrize("name", RESPELT)
def test_a_person_whom_the_old_request_may_have_missed_gets_a_new_one_once(upgraded, name):
    silo, id = upgraded(name, RESPELT[name]), RESPELT[name][0]
    silo.extracts.refresh()
    assert [silo.requests.erase_person(id) for _ in range(2)] == [True, False]
    assert silo.positions()[0] is None
    with silo.state_dir.journal.open() as ledger:
        assert unmatched(silo.state_dir.settings(), ledger, name) == []


def test_a_person_whom_the_old_request_knew_by_their_one_spelling_gets_no_new_one(upgraded):
    ids = list(POSITIONS["padded"])
    assert not upgraded("padded", ids).requests.erase_person(ids[0])


def test_ids_are_not_respelt_while_an_erased_person_could_return_unrecognised(upgraded):
    silo = upgraded("prefixed", ["P-0043", "P-0044"])
    silo.positions()
    with pytest.raises(ExtractRefusedError, match="File their requests again"):
        silo.positions(["43", "44"])
    assert not silo.requests.erase_person("P-0042")
    assert silo.positions(["42", "43", "44"])[:2] == [None, None]


def test_two_ids_that_could_be_the_erased_one_are_refused(upgraded):
    with pytest.raises(ExtractRefusedError, match="both be one known person"):
        upgraded("padded", ["42", "042"]).positions()


def test_a_person_who_was_in_two_shards_is_erased_from_both(tmp_path):
    shutil.copytree(STORED / "silo", tmp_path / "silos" / "bern")
    erasure = {"method": "sisa", "shards": 4, "slices": 3}
    spec = table_spec(name="twice", privacy="none", data={"holdout": 0}, erasure=erasure)
    desk = Desk(tmp_path, spec, [(id, 0, 0, "red") for id in POSITIONS["twice"]])
    desk.silo.approve(desk.submit(), digest=desk.digest)
    desk.silo.requests("twice").erase_person("007")
    places = {desk.job.sharding.place(POSITIONS["twice"][id]) for id in ("007", "'007")}
    assert {request.places[desk.digest] for request in entries(desk.silo, Requested)[-2:]} == places
    assert len(places) == 2
