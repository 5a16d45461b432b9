import io
import weakref
from types import SimpleNamespace

import pytest
from starlette.datastructures import FormData, UploadFile

from rescind_coordinator.console.pieces import Pieces, TooLargeError
from rescind_coordinator.console.sessions import Sessions
from rescind_coordinator.storage.tables import UserRow
from rescind_core.errors import InputError


async def send(pieces, file, offset, data):
    await pieces.add(file, "weights", str(offset), UploadFile(io.BytesIO(data), filename=file), 10)


def naming(*files):
    return FormData([("name", "heart"), *(("sent_ahead", file) for file in files)])


async def test_a_form_gets_its_files_whole_and_once():
    pieces = Pieces()
    for file, offset, data in (("a", 0, b"123"), ("b", 0, b""), ("a", 3, b"45")):
        await send(pieces, file, offset, data)
    with pytest.raises(InputError, match="did not arrive whole"):
        await send(pieces, "a", 3, b"45")
    form = pieces.completing(naming("a", "b"), 10)
    files = {file.filename: await file.read() for file in form.getlist("weights")}
    await form.close()
    assert (form["name"], files) == ("heart", {"a": b"12345", "b": b""})
    with pytest.raises(InputError, match="did not arrive whole"):
        pieces.completing(naming("a"), 10)


async def test_pieces_add_up_to_no_more_than_a_form_may_hold():
    pieces = Pieces()
    for file in ("given up", "new"):
        await send(pieces, file, 0, b"123456")
    with pytest.raises(InputError, match="did not arrive whole"):
        pieces.completing(naming("given up"), 10)
    with pytest.raises(TooLargeError):
        await send(pieces, "new", 6, b"789ab")
    await send(pieces, "small", 0, b"123")
    with pytest.raises(TooLargeError):
        pieces.completing(naming("small"), 2)


def test_a_user_has_one_limit_and_their_files_go_with_them():
    users = [UserRow(name=name, role="operator", password=None) for name in ("ann", "bo")]
    sessions = Sessions(SimpleNamespace(rows=lambda _: users))
    first, second, other = (sessions.begin(user) for user in (users[0], *users))
    assert sessions.find(first).pieces is sessions.find(second).pieces
    held = weakref.ref(sessions.find(first).pieces)
    del users[0]
    assert sessions.find(other).pieces is not held()
    assert held() is None
