import asyncio

from rescind_coordinator.connections.connection import Connection
from rescind_coordinator.connections.pool import ConnectionPool, Timeouts


async def test_a_wait_for_silos_can_be_cancelled_just_as_one_leaves():
    """A job that missed its cancellation would keep the coordinator from stopping."""
    for turns in range(4):
        pool = ConnectionPool(Timeouts())
        pool.connect("bern", Connection())
        waiting = asyncio.create_task(pool.gather(["bern", "chur"], at_least=lambda: 2))
        await asyncio.sleep(0.01)
        pool.hang_up("bern")
        for _ in range(turns):
            await asyncio.sleep(0)
        waiting.cancel()
        await asyncio.wait([waiting], timeout=1)
        assert waiting.cancelled()
