import zipfile

import openpyxl
import pytest

from rescind_core.errors import InputError
from rescind_learning.data.encoding import Encoder
from rescind_learning.data.sources import read_source
from rescind_learning.spec.data_spec import Data

DATA = Data(
    person="id", label={"column": "y", "classes": [0, 1]}, features={"x": {"range": [0, 9]}}
)


def sheet_of(*rows):
    sheet = openpyxl.Workbook().active
    for row in rows:
        sheet.append(row)
    return sheet


def read(sheet, folder, extra=("id", "y")):
    sheet.parent.save(folder / "a.xlsx")
    return cells(folder / "a.xlsx", extra)


def cells(path, extra=("id", "y")):
    source = read_source(path, DATA, extra)
    Encoder(source, DATA).inputs()
    return {name: column.map(str, object).tolist() for name, column in source.columns.items()}


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ('"P-"0000', "P-0042"),
        (r"\P\-0;@", "P-42"),
        ('[Red]"No. "General" B"', "No. 42 B"),
        ("00-00-0", "00-04-2"),
        ("####", "42"),
        ("0.00", "42"),
        ("#,##0", "42"),
        ("@", "42"),
    ],
)
def test_a_format_belongs_to_an_id_and_not_to_a_measurement(tmp_path, format, text):
    sheet = sheet_of(["id", "x", "y"], [42, 5, 0])
    sheet["A2"].number_format = sheet["B2"].number_format = format
    assert read(sheet, tmp_path) == {"id": [text], "x": ["5"], "y": ["0"]}


def test_a_merged_cell_holds_for_each_row_that_it_spans(tmp_path):
    sheet = sheet_of(["Title"], ["id", "x", "y"], ["a", 1, 0], [None, 2, 1], ["b", None, 0], ["c"])
    for cells in ("A1:C1", "A3:A4", "B4:B5", "C5:E6"):
        sheet.merge_cells(cells)
    assert read(sheet, tmp_path) == {
        "id": ["a", "a", "b", "c"],
        "x": ["1", "2", "2", ""],
        "y": ["0", "1", "0", "0"],
    }


@pytest.mark.parametrize("extra", [("id", "y"), ()])
def test_a_formula_without_a_saved_value_is_named(tmp_path, extra):
    sheet = sheet_of(["id", "x", "y", "unused"], ["a", 1, 0, "=1+1"], ["b", "=1+1", 0])
    with pytest.raises(InputError, match="row 3, column 'x': its formula has no saved value"):
        read(sheet, tmp_path, extra)


def test_a_formula_whose_saved_value_is_empty_text_is_a_blank(tmp_path):
    sheet_of(["id", "x", "y"], ["a", '=""', 0]).parent.save(tmp_path / "a.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "a.xlsx") as old,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<c r="B2">', b'<c r="B2" t="str">'))
    assert cells(tmp_path / "b.xlsx")["x"] == [""]
