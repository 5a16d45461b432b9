"""A later extract: what the silo takes in, and what the coordinator gets to see of it."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from rescind_core.errors import InputError
from rescind_learning.spec.data_spec import Data
from rescind_ledger.entries.silo import Requested
from rescind_proto import pb
from rescind_silo.data.inspection import check_file, describe_file
from rescind_silo.gate.gate import Gate
from rescind_silo.gate.queries import SizeQuery
from tests.support.data import table_rows, table_spec, write_table
from tests.support.desk import Desk, refusal
from tests.support.federation import entries

ROWS = table_rows("bern", 40)
ID = ROWS[0][0]


def spec_of(name="colours", **data):
    return table_spec(name=name, data={"holdout": 0} | data, privacy="none")


@pytest.fixture(autouse=True)
def sizes_are_exact(monkeypatch):
    monkeypatch.setattr(SizeQuery, "answer", lambda _, persons: np.array([len(persons)]))


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path, spec_of(), ROWS)


def approve(desk, spec=None):
    desk.silo.approve(desk.submit(spec), digest=desk.digest)


def size(desk):
    """Return the number of persons that the silo reads."""
    return desk.gate.release(desk.task(size=pb.Intake())).charge.entry.size


def test_a_respelt_extract_has_the_same_persons_and_no_erased_one(tmp_path):
    desk = Desk(tmp_path, spec_of(), [(id, 0, 0, "red") for id in ("1042", "007", "Ab", "9")])
    approve(desk)
    desk.silo.requests("colours").erase_person("1042")
    desk.silo.requests("colours").erase_person("007")
    write_table(desk.file, [(id, 0, 0, "red") for id in ("1042.0", "7", "AB", "9", "'9")])
    assert size(desk) == 2


def test_a_request_names_the_shard_of_the_person_however_it_is_typed(tmp_path):
    spec = table_spec(data={"holdout": 0}, erasure={"method": "sisa", "shards": 3})
    desk = Desk(tmp_path, spec, [(f"'{number:03}", 0, 0, "red") for number in range(24)])
    desk.silo.approve(desk.submit(), digest=desk.digest)
    desk.file.unlink()
    typed = [("{}", "{:03}", "'{:03}", "P-{}")[number % 4].format(number) for number in range(24)]
    for id in typed:
        desk.silo.requests("colours").erase_person(id)
    position = desk.silo.state_dir.pseudonyms("colours").position
    assert [request.places[desk.digest] for request in entries(desk.silo, Requested)] == [
        desk.job.sharding.place(position(f"{number:03}")) for number in range(24)
    ]


def test_a_file_that_is_cut_before_the_size_is_released_waits_for_the_administrator(desk):
    approve(desk)
    write_table(desk.file, ROWS[:10])
    assert refusal(desk, size=pb.Intake()) == "DATA_UNREADABLE"
    with pytest.raises(InputError, match="lacks 30 of the 40 persons"):
        desk.silo.faults("colours")
    desk.silo.extracts("colours").refresh(lambda _: True)
    assert size(desk) == 10


def test_a_file_that_is_cut_after_registration_is_not_approved(desk):
    write_table(desk.file, ROWS[:10])
    with pytest.raises(InputError, match="lacks 30"):
        approve(desk)


@pytest.mark.parametrize("then", ["waits", "accepts", "erases"])
def test_the_last_extract_stays_in_use_while_the_next_is_refused(desk, then):
    approve(desk)
    desk.gate.admit(desk.task(size=pb.Intake()))
    write_table(desk.file, [*ROWS[:10], ("new", 0, 0, "red")])
    desk.gate.admit(desk.task(size=pb.Intake()))
    if then == "accepts":
        desk.silo.extracts("colours").refresh(lambda _: True)
    erased = ROWS[10:] if then == "erases" else []
    desk.silo.requests("colours").erase_persons([ID, *(row[0] for row in erased)])
    assert size(desk) == (39 if then == "waits" else 10)


def test_a_commit_to_the_write_ahead_log_is_a_change(tmp_path):
    desk = Desk(tmp_path, spec_of())
    (site := tmp_path / "site.yaml").write_text("file: a.db\nquery: SELECT * FROM t\n")
    with closing(sqlite3.connect(tmp_path / "a.db", isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode=WAL")
        database.execute("CREATE TABLE t AS SELECT 1 id, 0 u, 0 v, 'red' colour")
        desk.silo.register("colours", describe_file(site, desk.spec.data), cap=None)
        approve(desk)
        desk.gate.admit(desk.task(size=pb.Intake()))
        database.execute("INSERT INTO t VALUES (2, 0, 0, 'red')")
        assert size(desk) == 2


def test_status_tells_of_a_source_that_shrank_with_no_file_to_show_it(desk, monkeypatch):
    monkeypatch.setattr("rescind_silo.data.loading.file_version", lambda _: ())  # As for a server.
    approve(desk)
    assert desk.silo.faults("colours") == []
    write_table(desk.file, ROWS[:10])
    assert refusal(desk, size=pb.Intake()) == "DATA_UNREADABLE"
    with pytest.raises(InputError, match="lacks 30"):
        desk.silo.faults("colours")


@pytest.mark.parametrize(
    ("line", "persons", "cause"),
    [
        (b"SECRET,SECRET mg,0,red", 41, "1 of 41 values are not numbers"),
        (b'SECRET,"1,250",0,red', 41, "1 of 41 values are in doubt"),
        (b"SECRET,\xfc,0,red", 41, "1 of 41 values are not numbers"),
        (b"SECRET,0,0,SECRET", 40, "none of the job's classes"),
        (b"NULL,0,0,red", 40, "the id is missing"),
        (b"1.2E+15,0,0,red", 40, "destroyed the id"),
        (b"SECRET,0,red", 40, "has 3 cells"),
        (b'SECRET,"0,0,red', 40, "not valid CSV"),
    ],
)
def test_one_bad_row_is_told_to_the_administrator_alone(desk, caplog, line, persons, cause):
    approve(desk)
    header, *rows = desk.file.read_bytes().splitlines()
    desk.file.write_bytes(b"\n".join([header, line, *rows]))
    assert size(desk) == persons
    (fault,) = desk.silo.faults("colours")
    assert "line 2," in fault
    assert cause in fault
    stored = (path.read_bytes() for path in desk.silo.state_dir.folder.rglob("*") if path.is_file())
    assert b"SECRET" not in b"".join(stored) + caplog.text.encode()


def test_an_extract_whose_rows_are_mostly_bad_is_not_trained_on(desk):
    approve(desk)
    write_table(desk.file, [(*row[:3], "rot") for row in ROWS])
    assert refusal(desk, size=pb.Intake()) == "DATA_UNREADABLE"
    with pytest.raises(InputError, match="most of its rows are bad"):
        desk.silo.faults("colours")


@pytest.mark.parametrize(
    "row",
    [(ID, *["ERASED"] * 3), ["ERASED"] * 4, ["gelöscht"] * 4, (ID, "ERASED"), ["ERASED"]],
)
def test_an_erased_row_that_was_overwritten_stops_nothing(desk, row):
    desk.silo.requests("colours").erase_person(ID)
    write_table(desk.file, [row, *ROWS[1:]])
    approve(desk)
    assert (size(desk), desk.silo.faults("colours")) == (39, [])


def test_a_lifted_person_is_read_again(desk):
    approve(desk)
    desk.silo.requests("colours").restrict_person(ID)
    desk.gate.admit(desk.task(size=pb.Intake()))
    desk.silo.requests("colours").lift_person(ID)
    assert size(desk) == 40


def test_no_later_cell_decides_how_another_is_read(tmp_path):
    spec = spec_of(features={"u": {"range": [0, 9000]}, "v": {"range": [0, 9000]}})
    desk = Desk(tmp_path, spec, [("a", 1, 1, "red"), ("b", 1, 1, "red")])
    approve(desk)
    write_table(desk.file, [("a", "1.250", 1, "red"), ("b", 0.5, 1, "red")])
    Gate(desk.silo.state_dir).admit(desk.task(size=pb.Intake()))
    assert "in doubt" in desk.silo.faults("colours")[0]


def test_a_job_cannot_make_an_id_missing(desk):
    approve(desk, spec_of("second", missing=[ID]))
    assert size(desk) == 40


@pytest.mark.parametrize("id", ["a", "nobody"])
def test_a_job_cannot_read_the_id_column_under_the_sites_name(tmp_path, id):
    (tmp_path / "a.csv").write_text("Nr,y\na,0\n")
    (site := tmp_path / "site.yaml").write_text("file: a.csv\ncolumns: {id: Nr}\n")
    data = Data(
        person="id", label={"column": "y", "classes": [0, 1]}, features={"nr": {"categories": [id]}}
    )
    with pytest.raises(InputError, match="No job may read ids"):
        check_file(describe_file(site, data), data)


def test_without_a_record_of_persons_the_released_size_shows_a_cut_file(tmp_path):
    rows = [(f"P{number}", 0, 0, "red") for number in range(600)]
    desk = Desk(tmp_path, table_spec(), rows).start()
    desk.silo.extracts("colours").start_over()  # As formats 1 and 2 left it.
    write_table(desk.file, rows[:10])
    with pytest.raises(InputError, match="the noised count that it released"):
        desk.silo.faults("colours")
    write_table(desk.file, rows)
    assert desk.silo.faults("colours") == []
