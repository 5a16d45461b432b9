"""Starting, watching and ending the simulation's daemons."""

import asyncio
import os
import sys
from collections.abc import Callable, Collection, Coroutine
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, TypeVar

from rescind.simulation import daemons, launcher
from rescind_core.errors import RescindError
from rescind_silo.agent.heartbeat import Heartbeat

T = TypeVar("T")


@dataclass(frozen=True)
class _Daemon:
    process: BaseProcess
    lifeline: Connection
    log: Path

    def first_message(self) -> str:
        try:
            return self.lifeline.recv_bytes().decode()
        except EOFError:
            raise self.exit_error() from None

    def exit_error(self) -> RescindError:
        self.process.join()
        return RescindError(
            f"The process of {self.log.parent.name} ended with the status {self.process.exitcode}.",
            f"{self.log} may say why. Run the same command again to go on from where it stopped.",
        )


class Processes:
    def __init__(self) -> None:
        launcher.warm_up()
        self._daemons: list[_Daemon] = []

    def start_coordinator(self, folder: Path, gone: frozenset[str]) -> str:
        """Start the coordinator, and return its address. It never waits for the silos in `gone`."""
        return self._start(
            daemons.run_coordinator, folder / "coordinator.log", gone
        ).first_message()

    def start_coordinator_with_console(self, folder: Path) -> list[str]:
        """Start the coordinator and its console, and return their two addresses."""
        daemon = self._start(daemons.run_coordinator_with_console, folder / "coordinator.log")
        return daemon.first_message().split()

    def start_agents(self, folders: Collection[Path], address: str, each: int = 1) -> None:
        threads = max(1, _cores() // (each * len(folders)))
        for folder in folders:
            if each == 1:
                self._start(daemons.run_agent, folder / "agent.log", address, threads)
            else:
                self._start(
                    daemons.run_under_torchrun, folder / "agent.log", address, threads, each
                )

    async def watch_over(self, work: Coroutine[Any, Any, T]) -> T:
        """Await the work. Raise if a daemon dies first, as the work would then wait for ever."""
        loop, task = asyncio.get_running_loop(), asyncio.create_task(work)
        dead: list[_Daemon] = []

        def died(daemon: _Daemon) -> None:
            loop.remove_reader(daemon.process.sentinel)
            dead.append(daemon)
            task.cancel()

        for daemon in self._daemons:
            loop.add_reader(daemon.process.sentinel, died, daemon)
        try:
            return await task
        except asyncio.CancelledError:
            if dead:
                raise dead[0].exit_error() from None
            raise
        finally:
            for daemon in self._daemons:
                loop.remove_reader(daemon.process.sentinel)

    def close(self) -> None:
        for daemon in reversed(self._daemons):
            daemon.lifeline.close()
            daemon.process.join(timeout=5)
            daemon.process.kill()
            Heartbeat.stop(daemon.log.parent)  # An agent that ends so suddenly leaves it behind.

    def _start(self, main: Callable[..., None], log: Path, *arguments: object) -> _Daemon:
        ours, theirs = launcher.context.Pipe()
        with theirs:
            process = launcher.context.Process(target=main, args=(log, theirs, *arguments))
            launcher.start(process)
        self._daemons.append(_Daemon(process, ours, log))
        return self._daemons[-1]


def _cores() -> int:
    """Return how many cores this process may use, which in a container can be fewer than it has."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
