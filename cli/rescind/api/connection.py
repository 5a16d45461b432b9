"""Calling the coordinator from ordinary code. Each call has a connection of its own."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

from rescind.api import blocking
from rescind_coordinator.rpc import client
from rescind_coordinator.rpc.local_access import dial_with

T = TypeVar("T")


@asynccontextmanager
async def connected(path: Path) -> AsyncIterator[client.Operator]:
    """`path` is the coordinator's folder, or a personal credential."""
    async with dial_with(path) as channel:
        yield client.Operator(channel)


def call(path: Path, action: Callable[[client.Operator], Awaitable[T]]) -> T:
    async def once() -> T:
        async with connected(path) as operator:
            return await action(operator)

    return blocking.wait(once())
