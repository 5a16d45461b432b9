"""Train on a few rows with real daemons, each in its own process, over mutual TLS."""

import asyncio
import math
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import torch

from rescind.simulation import parties
from rescind_coordinator.connections.pool import Timeouts
from rescind_coordinator.planning import planner
from rescind_coordinator.rpc.client import Operator
from rescind_coordinator.rpc.server import serve
from rescind_crypto.hashing import content_digest
from rescind_learning.spec.job_file import Spec
from rescind_ledger.entries.coordinator import Summed
from rescind_ledger.verify.verifier import verify
from rescind_proto.channel import dial
from rescind_silo.agent.daemon import Agent
from rescind_silo.client.rpc import announce
from rescind_silo.data.inspection import describe_file
from rescind_silo.storage.state_dir import StateDir

_TICK_S = 0.01


@dataclass(frozen=True, kw_only=True)
class Trained:
    round_seconds: list[float]
    """Wall time."""
    coordinator_peak_bytes: int
    longest_stall_seconds: float
    """The longest that any daemon's event loop was kept from running."""


def tiny_job(model: dict[str, object], *, rounds: int, aggregation: str = "masking") -> Spec:
    label = {"column": "y", "classes": [0, 1]}
    return Spec(
        name="bench",
        data={"label": label, "features": {"x": {"range": [0, 1]}}, "holdout": 0},
        model=model,
        training={"rounds": rounds, "local_steps": 1},
        privacy={"epsilon": 4},
        aggregation=aggregation,
    )


def train(spec: Spec, *, silos: int) -> Trained:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (rows := folder / "rows.csv").write_text("x,y\n0,0\n1,1\n0,0\n1,1\n")
        files = {f"silo{number}": describe_file(rows, spec.data) for number in range(silos)}
        everyone = parties.set_up(folder, spec, files, cap=planner.bound_of(spec))
        pipes = [stack.enter_context(daemon_process(folder / "coordinator", None))]
        address = pipes[0].recv()
        pipes += [
            stack.enter_context(daemon_process(folder / "silos" / name, address)) for name in files
        ]
        marks = asyncio.run(_operate(spec, everyone, address))
        for pipe in pipes:
            pipe.send("report")
        peaks, stalls = zip(*(pipe.recv() for pipe in pipes), strict=True)
    return Trained(
        round_seconds=np.diff(marks).tolist(),
        coordinator_peak_bytes=peaks[0],
        longest_stall_seconds=max(stalls),
    )


async def _operate(spec: Spec, everyone: parties.Parties, address: str) -> list[float]:
    """Run the job, and return when each round began, and when the last one ended."""
    async with dial(address, everyone.operator) as channel:
        operator = Operator(channel)
        document = await operator.submit(spec, everyone.silos, spec.name)
        job, marks = content_digest(document), {}
        for silo in everyone.silos.values():
            silo.approve(document, digest=job)
            await announce(silo.state_dir, address)
        async for progress in operator.follow(job):
            if progress.stage == "training":
                marks.setdefault(progress.done, time.perf_counter())
        await operator.download_model(job)
        log = verify(await operator.export_audit()).log
    survivors = [len(record.entry.charges) for record in log if isinstance(record.entry, Summed)]
    if survivors != [len(everyone.silos)] * spec.training.rounds:
        raise SystemExit(f"The rounds had {survivors} silos.")
    return list(marks.values())


@contextmanager
def daemon_process(folder: Path, address: str | None) -> Iterator[Connection]:
    context = multiprocessing.get_context("spawn")  # So that it inherits no memory.
    ours, theirs = context.Pipe()
    process = context.Process(target=_daemon, args=(folder, address, theirs))
    process.start()
    theirs.close()
    try:
        yield ours
    finally:
        process.kill()
        process.join()


def _daemon(folder: Path, address: str | None, pipe: Connection) -> None:
    async def watch() -> None:
        longest = 0.0
        while not pipe.poll():
            before = time.perf_counter()
            await asyncio.sleep(_TICK_S)
            longest = max(longest, time.perf_counter() - before - _TICK_S)
        pipe.send((1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, longest))
        await asyncio.Event().wait()

    async def run() -> None:
        if address:
            await asyncio.gather(Agent(StateDir(folder), address).run(), watch())
        async with serve(folder, Timeouts(absence=math.inf)) as own_address:
            pipe.send(own_address)
            await watch()

    torch.set_num_threads(1)
    asyncio.run(run())
