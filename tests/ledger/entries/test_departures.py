import pytest

from rescind_ledger.entries.departures import authorised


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
        ({"a": "bcde", "b": "cde", "c": "de"}, "abc"),
        ({"a": "bcde", "b": "cde", "c": "de", "d": "ae"}, "abc"),
    ],
)
def test_a_silo_is_erased_by_its_own_signature_or_by_all_others_in_a_majority(signers, out):
    assert authorised(set("abcde"), {silo: set(by) for silo, by in signers.items()}) == set(out)


def test_with_one_of_four_erased_two_of_the_other_three_are_a_majority():
    assert authorised(set("abcd"), {"d": set("abc"), "c": set("ab")}) == set("cd")
