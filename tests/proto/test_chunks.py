import os

import pytest

from rescind_proto.chunks import CHUNK_BYTES, TransferError, cut, frame, join
from tests.support.sums import stream


@pytest.mark.parametrize("size", [0, 1, CHUNK_BYTES, CHUNK_BYTES + 1, 5 * CHUNK_BYTES])
async def test_data_comes_back_whole(size):
    data = os.urandom(size)
    assert all(len(piece) <= CHUNK_BYTES for piece in cut(data))
    assert await join(stream(frame(cut(data))), limit=size) == data


@pytest.mark.parametrize(
    ("order", "spare", "problem"),
    [
        ([0, 1, 2], 0, "cut short"),
        ([1, 0, 2, 3], 0, "checksum"),
        ([0, 0, 2, 3], 0, "checksum"),
        ([0, 1, 3], 0, "checksum"),
        ([0, 1, 2, 3], -1, "longer"),
    ],
)
async def test_a_damaged_or_oversized_transfer_is_refused(order, spare, problem):
    chunks = list(frame(cut(os.urandom(3 * CHUNK_BYTES))))
    with pytest.raises(TransferError, match=problem):
        await join(stream(chunks[n] for n in order), limit=3 * CHUNK_BYTES + spare)
