"""Waiting for a coroutine from ordinary code, also where an event loop runs, as in a notebook."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
_loops: dict[int, asyncio.AbstractEventLoop] = {}
"""By process id, since a forked child has no thread to run its parent's."""
_starting = threading.Lock()


def wait(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on Rescind's own loop, and return its result. Ctrl-C cancels it."""
    future = asyncio.run_coroutine_threadsafe(work, _loop())
    try:
        return future.result()
    finally:
        future.cancel()


Wait = Callable[[Coroutine[Any, Any, Any]], Any]


def each(items: AsyncIterator[T], wait: Wait = wait) -> Iterator[T]:
    """Yield the items in the caller's thread, which is where a notebook expects its output."""
    end = object()
    while (item := wait(_awaited(anext(items, end)))) is not end:
        yield item


@contextmanager
def entered(manager: AbstractAsyncContextManager[T]) -> Iterator[T]:
    value = wait(manager.__aenter__())
    try:
        yield value
    finally:
        wait(manager.__aexit__(None, None, None))


async def _awaited(work: Awaitable[T]) -> T:
    return await work


def _loop() -> asyncio.AbstractEventLoop:
    """Return the one loop of this process. gRPC misbehaves when several share its poller."""
    with _starting:
        if os.getpid() not in _loops:
            _loops[os.getpid()] = loop = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="rescind", daemon=True).start()
        return _loops[os.getpid()]
