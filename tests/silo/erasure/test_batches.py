"""Many persons are filed in one step."""

import pytest

from rescind_core.errors import InputError
from rescind_ledger.entries.silo import Lifted, Requested, Restriction
from rescind_silo.storage import state_dir
from tests.support.data import person_id
from tests.support.desk import Desk
from tests.support.federation import entries

IDS = [person_id("bern", number) for number in range(40)]


@pytest.fixture
def silo(tmp_path):
    return Desk(tmp_path).silo


def test_each_person_has_a_request_and_the_lists_are_written_once(silo, monkeypatch):
    requests, written, write = silo.requests("colours"), [], state_dir.write_private
    monkeypatch.setattr(state_dir, "write_private", lambda *file: written.append(write(*file)))
    assert requests.restrict_persons(IDS[:20]) == [True] * 20
    assert requests.lift_persons(IDS[10:30]) == [True] * 10 + [False] * 10
    assert requests.erase_persons([*IDS, IDS[0]]) == [True] * 40 + [False]
    assert len(written) == 3
    for kind, count in ((Restriction, 20), (Lifted, 10), (Requested, 40)):
        batch = entries(silo, kind)
        assert len({entry.request for entry in batch}) == count
        assert [entry.more for entry in batch] == [True] * (count - 1) + [False]


def test_a_batch_with_one_bad_id_or_too_many_files_nothing(silo, monkeypatch):
    requests = silo.requests("colours")
    requests.erase_person(IDS[-1])
    with pytest.raises(InputError, match="has been erased"):
        requests.restrict_persons(IDS)
    with pytest.raises(InputError, match="empty"):
        requests.erase_persons([*IDS, " "])
    monkeypatch.setattr("rescind_silo.erasure.requests.LARGEST_BATCH", 39)
    with pytest.raises(InputError, match="Split the list"):
        requests.erase_persons(IDS)
    settings = silo.state_dir.settings()
    assert (len(requests.in_force()), len(settings.suppressed["colours"])) == (1, 1)
    assert not settings.restricted
