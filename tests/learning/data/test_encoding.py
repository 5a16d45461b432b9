import numpy as np
import pytest

from rescind_core.errors import InputError
from rescind_learning.data.encoding import Encoder
from rescind_learning.data.sources import read_source
from rescind_learning.labels.classification import NO_LABEL
from rescind_learning.spec.data_spec import Data

TABLE = {
    "missing": ["?"],
    "label": {"column": "ill", "classes": {"no": [0], "yes": [1, 2]}},
    "features": {"dose": {"range": [0, 10]}, "ward": {"categories": [1, "east wing"]}},
}
CLEAN = "dose,ward,ill\n2.5,1,0\n10,east wing,2\n?,,1\n"
INPUTS = [[-0.5, 1, 0, 0, 0], [1, 0, 1, 0, 0], [0, 0, 0, 2, 2]]
IMAGES = Data(image={"shape": [1, 2, 3]}, label={"classes": [0, 1]})
PIXELS = np.arange(12, dtype=np.uint8).reshape(2, 1, 2, 3)


@pytest.fixture
def encode(tmp_path):
    def encode(text, **changes):
        data, path = Data(**TABLE | changes), tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        encoder = Encoder(read_source(path, data, ["ill"]), data)
        return encoder.inputs().tolist(), encoder.labels().tolist(), encoder.notes

    return encode


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.upper(),
        CLEAN.replace("\n?", "\ndose,ward,ill\n?"),
        "Ward report\n\n" + CLEAN + "\n,,\n",
        CLEAN.replace("\n", ",,\n"),
        'ill,note,ward,dose\n0.0,"a, b\nc",1.0,"2.50"\n2,,East  Wing,1e1\n1,,?,\n',
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(encode, text):
    assert encode(text) == (INPUTS, [0, 1, 1], [])


def test_a_file_without_a_header_is_read_by_the_listed_columns(encode):
    columns = ["dose", "ward", "ill"]
    assert encode(CLEAN.partition("\n")[2], columns=columns) == encode(CLEAN, columns=columns)


def test_one_rows_inputs_do_not_depend_on_the_other_rows(encode):
    inputs, _, notes = encode(CLEAN + "1e9,west wing,0\n")
    assert inputs == [*INPUTS, [1, 0, 0, 0, 2]]
    assert "outside [0, 10]" in notes[0]
    assert "'west wing'" in notes[1]


def test_a_row_without_a_label_is_left_out_and_noted(encode):
    _, labels, (note,) = encode(CLEAN + "1,1,\n")
    assert labels[-1] == NO_LABEL
    assert "left out" in note


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("dose,ward,ill\n", "no rows"),
        (CLEAN.replace("dose", "dosis"), "no column 'dose'"),
        (CLEAN.partition("\n")[2], "no header"),
        ("dose,dose,ward,ill\n1,2,1,0\n", "two columns named 'dose'"),
        (CLEAN + "1,1\n", "line 5, has 2 cells"),
        (CLEAN + "1,5,1,0\n", "line 5, has 4 cells"),
        (CLEAN + "5 mg,1,0\n", "line 5, column 'dose': '5 mg' is not a number"),
        (CLEAN + "inf,1,0\n", "'inf' is not a number"),
        (CLEAN + "1,1,7\n", "line 5, column 'ill': '7' is none of"),
        (CLEAN + '"1,234",1,0\n', "decimals or thousands"),
        (CLEAN + '"1,1,0\n', "line 5, is not valid CSV"),
        ("dose,ward,ill\n1,A,0\n", "nor any other value"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ((CLEAN + "1,Zürich,0\n").encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_bad_table_gets_its_cause_and_a_remedy(encode, text, cause):
    with pytest.raises(InputError) as raised:
        encode(text)
    assert cause in raised.value.cause
    assert raised.value.remedy


@pytest.mark.parametrize("x", [PIXELS, PIXELS[:, 0], PIXELS.transpose(0, 2, 3, 1)])
def test_images_are_read_in_each_usual_layout(tmp_path, x):
    np.savez(tmp_path / "images.npz", x=x, y=[1.0, 0.0])
    encoder = Encoder(read_source(tmp_path / "images.npz", IMAGES, ["y"]), IMAGES)
    assert encoder.inputs() == pytest.approx(PIXELS / 255)
    assert encoder.labels().tolist() == [1, 0]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": PIXELS}, "no array 'y'"),
        ({"x": PIXELS / 255, "y": [0, 1]}, "not uint8"),
        ({"x": PIXELS.reshape(2, 6), "y": [0, 1]}, r"shape \[6\]"),
        ({"x": PIXELS, "y": [0]}, "one value an image"),
        ({"x": PIXELS, "y": np.array([0, None])}, "not a plain .npz"),
    ],
)
def test_bad_images_get_their_cause(tmp_path, arrays, cause):
    np.savez(tmp_path / "images.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        read_source(tmp_path / "images.npz", IMAGES, ["y"])
