import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rescind_core.errors import InputError
from rescind_learning.data.encoding import Encoder
from rescind_learning.data.sources import read_source
from rescind_learning.spec.data_spec import Data


def read(path, highest=10_000):
    data = Data(label={"column": "y", "classes": [0, 1]}, features={"x": {"range": [0, highest]}})
    scaled = Encoder(read_source(path, data), data).cells[:, 0]
    return pytest.approx(((scaled.astype(float) + 1) * highest / 2).tolist(), abs=0.01)


def table(folder, cells, separator="\t", decimal=None):
    (folder / "a.csv").write_text("".join(f"{cell}{separator}0\n" for cell in ["x", *cells]))
    (folder / "site.yaml").write_text("file: a.csv\n" + f"decimal: '{decimal}'" * bool(decimal))
    return folder / "site.yaml"


@pytest.mark.parametrize("separator", "\t|,;")
def test_a_point_that_may_mark_thousands_is_refused(tmp_path, separator):
    with pytest.raises(InputError, match=r"line 3.*'1\.250', the '\.' may mark decimals or thous"):
        read(table(tmp_path, ["980", "1.250"], separator))


@pytest.mark.parametrize(
    ("cells", "decimal", "values"),
    [
        (["1.250", "2.500,5", "1,250"], ",", [1250, 2500.5, 1.25]),
        (["1.250", "2,500.5", "1,250"], ".", [1.25, 2500.5, 1250]),
        (["1.250", "0.5"], None, [1.25, 0.5]),
        (["1,250", "0,5"], None, [1.25, 0.5]),
    ],
)
def test_the_site_file_or_another_cell_settles_it(tmp_path, cells, decimal, values):
    assert read(table(tmp_path, cells, decimal=decimal)) == values


def test_it_is_no_thousand_in_a_column_of_small_numbers(tmp_path):
    assert read(table(tmp_path, ["1.250"]), highest=10) == [1.25]


def test_a_typed_number_is_never_in_doubt_but_typed_text_is(tmp_path):
    pq.write_table(pa.table({"x": [1.234]}), file := tmp_path / "a.parquet")
    assert read(file) == [1.234]
    pq.write_table(pa.table({"x": ["1.234"]}), file)
    with pytest.raises(InputError, match="thousands"):
        read(file)
