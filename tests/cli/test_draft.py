"""A draft is shared with every party, so a row of data must never pass for its header."""

import pytest
import yaml

from tests.support.command import rescind


def drafted(tmp_path, text):
    (file := tmp_path / "rows.csv").write_text(text)
    return rescind("draft", file)


@pytest.mark.parametrize(
    "text",
    [
        "54,1.5,0\n71,22.5,1\n38,0.8,0\n",
        "54;1,5;0\n71;22,5;1\n38;0,8;0\n",
        "54\tf\t1\n71\tm\t0\n38\tf\t0\n",
        "1,1,0\n0,2,1\n3,1,0\n",
        "Meier,54,f,yes\nHuber,71,m,no\nKeller,38,f,no\n",
        "P-17,NA,f,yes\nP-18,71,m,no\nP-203,38,f,no\n",
        "2024-01-03,north,yes\n2024-02-11,south,no\n2024-03-09,north,no\n",
    ],
)
def test_a_file_without_a_header_is_refused_and_none_of_it_is_printed(tmp_path, text):
    result = drafted(tmp_path, text)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "no header" in result.stderr


@pytest.mark.parametrize(
    ("text", "features"),
    [
        ("age;2023;ill\n54;1,5;0\n71;22,5;1\n", ["age", 2023]),
        ("sex,smoker,ill\nf,smoker,yes\nm,never,no\n", ["sex", "smoker"]),
        ("Export of 3 May\nx1,x2,y\n1,2,0\n3,4,1\n", ["x1", "x2"]),
    ],
)
def test_a_header_that_is_a_little_like_data_is_still_one(tmp_path, text, features):
    assert list(yaml.safe_load(drafted(tmp_path, text).stdout)["data"]["features"]) == features
