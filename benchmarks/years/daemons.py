"""The real daemons on the simulated clock, each in a process that reports what it has used."""

import asyncio
import ctypes
import logging
import multiprocessing
import os
import resource
import threading
import time
from collections.abc import Awaitable, Callable
from datetime import datetime
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch

from benchmarks.harness.simulated_time import SimulatedClock
from rescind_coordinator.connections.pool import Timeouts
from rescind_coordinator.daemon import Coordinator
from rescind_coordinator.erasure import refresh, schedule
from rescind_coordinator.rpc.server import LOOPBACK, serving
from rescind_coordinator.storage.state_dir import StateDir as CoordinatorDir
from rescind_proto.address import Address
from rescind_silo.agent.daemon import Agent
from rescind_silo.storage.state_dir import StateDir

_NOTICE_S = 0.01  # The time that tasks are given to notice a jump of the clock.


class Usage(NamedTuple):
    cpu_seconds: float
    megabytes: float
    """Resident memory."""


class Rest(NamedTuple):
    """Where the job stands, once the coordinator has nothing more to do."""

    next_refresh: datetime | None
    awaits_choice: bool


class Daemon:
    """A coordinator, or with the coordinator's `address` an agent."""

    def __init__(self, folder: Path, offset: ctypes.c_double, address: str | None = None) -> None:
        context = multiprocessing.get_context("spawn")  # So that it inherits no memory.
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_main, args=(folder, offset, address, theirs))
        with theirs:
            self._process.start()

    async def ask(self, question: Literal["address", "wake", "usage"]) -> Any:
        """Return the answer. To "wake", the coordinator answers with a `Rest`."""
        self._pipe.send(question)
        return await _receive(self._pipe)

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def _main(folder: Path, offset: ctypes.c_double, address: str | None, pipe: Connection) -> None:
    async def answer(own_address: str | None, rest: Callable[[], Awaitable[object]]) -> None:
        while True:
            match await _receive(pipe):
                case "address":
                    pipe.send(own_address)
                case "wake":
                    clock.wake()
                    await asyncio.sleep(_NOTICE_S)
                    pipe.send(await rest())
                case "usage":
                    pages = int(Path("/proc/self/statm").read_text().split()[1])  # noqa: ASYNC240
                    pipe.send(Usage(time.process_time(), pages * resource.getpagesize() / 1e6))

    async def run() -> None:
        if address:
            agent = Agent(StateDir(folder), address)
            await asyncio.gather(agent.run(), answer(None, lambda: _connected(agent)))
        with CoordinatorDir.open_or_create(folder) as state_dir:
            async with serving(state_dir, Timeouts(), Address(LOOPBACK, 0)) as coordinator:
                await answer(coordinator.address, lambda: _rest(coordinator))

    def end_with_parent() -> None:
        multiprocessing.parent_process().join()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    logging.basicConfig(format=f"{folder.name}: %(message)s")
    torch.set_num_threads(1)
    (clock := SimulatedClock(offset)).install()
    asyncio.run(run())


async def _connected(agent: Agent) -> None:
    while agent.problem:  # noqa: ASYNC110
        await asyncio.sleep(_NOTICE_S)


async def _rest(coordinator: Coordinator) -> Rest:
    """Wait until the job's runner is idle. This only watches, and starts no work."""
    (runner,) = coordinator.runners.values()
    while True:
        await runner.idle.wait()
        async for _ in runner.follow():
            pass
        if runner.idle.is_set() and not refresh.is_due(runner.job):
            due = schedule.next_due(runner.job)
            return Rest(due and due.time, refresh.awaits_choice(runner.job))
        await asyncio.sleep(_NOTICE_S)


async def _receive(pipe: Connection) -> Any:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(pipe, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(pipe)
    return pipe.recv()
