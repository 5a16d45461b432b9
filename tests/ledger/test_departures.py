import pytest

from rescind_ledger.departures import authorised


@pytest.mark.parametrize(
    ("signers", "out"),
    [
        ({"a": "a"}, "a"),
        ({"a": "bcd"}, ""),
        ({"a": "bcde"}, "a"),
        ({"a": "cde", "b": "cde"}, "ab"),
        ({"a": "cde", "b": "cd"}, ""),
        ({"a": "cde", "b": "b"}, "ab"),
        ({"a": "de", "b": "de", "c": "de"}, ""),
        (dict.fromkeys("abcd", "e"), ""),
        ({"x": "abcdex"}, ""),
    ],
)
def test_a_silo_leaves_by_its_own_word_or_that_of_all_who_remain_if_they_are_most(signers, out):
    assert authorised(set("abcde"), {silo: set(by) for silo, by in signers.items()}) == set(out)
