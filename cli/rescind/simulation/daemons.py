"""What runs inside each of the simulation's processes."""

import asyncio
import logging
import math
import os
import subprocess
import sys
import threading
from multiprocessing.connection import Connection, wait
from pathlib import Path

import torch

from rescind_coordinator.connections.pool import Timeouts
from rescind_coordinator.rpc.server import LOOPBACK, serve, serving
from rescind_coordinator.storage.state_dir import StateDir as CoordinatorDir
from rescind_proto.address import Address
from rescind_silo.agent.daemon import Agent
from rescind_silo.storage.state_dir import StateDir


def run_coordinator(log: Path, parent: Connection, gone: frozenset[str]) -> None:
    async def run() -> None:
        # Every other silo is on this machine, so one that is absent is only slow to start.
        async with serve(log.parent, Timeouts(absence=math.inf, gone=gone)) as address:
            parent.send_bytes(address.encode())
            await asyncio.Event().wait()

    _detach(log, parent, threads=1)
    asyncio.run(run())


def run_coordinator_with_console(log: Path, parent: Connection) -> None:
    # Slow to import, and only the demo needs it.
    from rescind_coordinator.console.app import serving_console
    from rescind_coordinator.console.settings import ConsoleSettings

    async def run() -> None:
        anywhere = Address(LOOPBACK, 0)
        with CoordinatorDir.open_or_create(log.parent) as state_dir:
            async with (
                serving(state_dir, Timeouts(), anywhere) as coordinator,
                serving_console(coordinator, ConsoleSettings(bind=anywhere)) as url,
            ):
                parent.send_bytes(f"{coordinator.address} {url}".encode())
                await asyncio.Event().wait()

    _detach(log, parent, threads=1)
    asyncio.run(run())


def run_agent(log: Path, parent: Connection, address: str, threads: int) -> None:
    _detach(log, parent, threads=threads)
    asyncio.run(Agent(StateDir(log.parent), address).run())


def run_under_torchrun(
    log: Path, parent: Connection, address: str, threads: int, processes: int
) -> None:
    _write_to(log)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    options = ["--local-addr=127.0.0.1", f"--nproc-per-node={processes}"]
    agent = ["-m", "rescind_silo", str(log.parent.absolute()), address]
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    with subprocess.Popen([*torchrun, *options, *agent], env=environment) as launched:  # noqa: S603

        def end_with_parent() -> None:
            wait([parent])
            launched.terminate()  # Torchrun passes it on.

        threading.Thread(target=end_with_parent, daemon=True).start()
    sys.exit(launched.returncode)


def _write_to(log: Path) -> None:
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    for standard_stream in (1, 2):
        os.dup2(descriptor, standard_stream)


def _detach(log: Path, parent: Connection, *, threads: int) -> None:
    """Send all output to the party's log, and exit when the simulation ends or is killed."""
    _write_to(log)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", force=True)
    for package in ("rescind_coordinator", "rescind_silo"):
        logging.getLogger(package).setLevel(logging.INFO)
    torch.set_num_threads(threads)

    def end_with_parent() -> None:
        wait([parent])
        os._exit(0)  # Both daemons recover from a crash, so they need no clean shutdown.

    threading.Thread(target=end_with_parent, daemon=True).start()
