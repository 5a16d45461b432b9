from types import SimpleNamespace

from rescind_coordinator.planning.offers import KEPT_S, MOST_OF_A_USER, Offers


def test_a_user_has_only_their_newest_offers_and_touches_nobody_elses(tmp_path, clock):
    ada, bo = (Offers(SimpleNamespace(folder=tmp_path), name) for name in ("ada", "../bo"))
    shared = ada.put(b"shared")
    assert bo.get(shared) is None
    bo.put(b"shared")
    bo.discard(shared)
    digests = []
    for number in [0, 1, 2, 3, 4, 4]:
        clock.advance(1)
        digests.append(bo.put(bytes([number])))
    assert [bo.has(digest) for digest in digests] == [False, False, True, True, True, True]
    assert ada.get(shared) == b"shared"
    assert len(list(tmp_path.glob("offered/*"))) == 1 + MOST_OF_A_USER

    clock.advance(KEPT_S - 3)
    assert ada.get(shared) is None
    bo.discard_old()
    assert bo.get(digests[-1]) == bytes([4])
    clock.advance(3)
    ada.discard_old()
    assert not any(tmp_path.glob("offered/*"))
