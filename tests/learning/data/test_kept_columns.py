import sqlite3
from contextlib import closing

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rescind_core.errors import InputError
from rescind_learning.data.sources import read_source
from tests.support.data import table_spec

TABLE = table_spec().data
IMAGES = table_spec(data={"features": {}, "image": {"shape": [1, 2, 2]}}).data


def texts(columns):
    return {name: column.map(str, object).tolist() for name, column in columns.items()}


def kept(path, *names, data=TABLE):
    return texts(read_source(path, data, keep=names).kept)


def test_a_site_file_maps_a_kept_columns_name_and_leaves_its_cells(tmp_path):
    (tmp_path / "a.csv").write_text("Nr;U1;v\n007;hi;-9\n")
    (site := tmp_path / "site.yaml").write_text(
        "file: a.csv\ncolumns: {id: Nr, u: U1}\ncodes: {u: {hi: '1'}}\nmissing: ['-9']\n"
    )
    source = read_source(site, TABLE, keep=["id", "nr", "u", "v"])
    assert texts(source.kept) == {"id": ["007"], "nr": ["007"], "u": ["hi"], "v": ["-9"]}
    assert texts(source.columns) == {"u": ["1"], "v": [""]}


def test_keeping_the_id_does_not_change_which_rows_are_read(tmp_path):
    (path := tmp_path / "a.csv").write_text("id\nid,u,v\nx,x,x\n1,0,0\n")
    source = read_source(path, TABLE, keep=["id"])
    assert list(source.lines) == list(read_source(path, TABLE).lines) == [3, 4]
    assert texts(source.only(np.array([False, True])).kept) == {"id": ["1"]}


def test_a_workbook_gives_an_id_as_it_shows_it_and_an_input_as_a_number(tmp_path):
    sheet = openpyxl.Workbook().active
    sheet.append(["case", "u", "v"])
    sheet.append([42, 1, 0])
    sheet["A2"].number_format, sheet["B2"].number_format = '"P-"0000', '0" kg"'
    sheet.parent.save(path := tmp_path / "a.xlsx")
    source = read_source(path, TABLE, keep=["case", "U"])
    assert texts(source.kept) == {"case": ["P-0042"], "U": ["1"]}
    assert texts(source.columns)["u"] == ["1"]


def test_parquet_and_a_database_keep_every_digit(tmp_path):
    ids = [2**60 + 1, None]
    pq.write_table(pa.table({"id": ids, "u": [0, 0], "v": [0, 0]}), tmp_path / "a.parquet")
    with closing(sqlite3.connect(tmp_path / "a.db")) as database, database:
        database.execute("CREATE TABLE t (id, u, v)")
        database.executemany("INSERT INTO t VALUES (?, 0, 0)", [[id] for id in ids])
    (tmp_path / "site.yaml").write_text("file: a.db\nquery: SELECT * FROM t\n")
    for name in ("a.parquet", "site.yaml"):
        assert kept(tmp_path / name, "id") == {"id": [str(ids[0]), ""]}


def test_images_keep_a_manifests_columns_or_an_npz_files_arrays(tmp_path):
    (tmp_path / "manifest.csv").write_text("File,scan\nA.png,01\n")
    assert kept(tmp_path, "file", "scan", data=IMAGES) == {"file": ["A.png"], "scan": ["01"]}
    path = tmp_path / "a.npz"
    np.savez(path, x=np.zeros((1, 2, 2), np.uint8), Scan=["01"], dose=np.float32([0.1]))
    assert kept(path, "scan", "dose", data=IMAGES) == {"scan": ["01"], "dose": ["0.1"]}
    with pytest.raises(InputError, match="no column 'x' to keep"):
        kept(path, "x", data=IMAGES)
