"""The CPU time and peak memory of each command that computes no gradient, and the demo's time.

Each command runs in a process of its own, on what the demo has left. The yardstick is a process
that only imports torch.
"""

import json
import os
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

RUNS = 3
RESCIND = (sys.executable, "-m", "rescind")
SILO, JOB = "--dir silos/north", "demo-data/job.yaml"
COMMANDS = {
    "--version": "--version",
    "--help": "--help",
    "verify": "verify audit",
    "plan": f"plan {JOB} --silo a=1000 --silo b=1000 --silo c=1000",
    "check": f"check {JOB} demo-data/north.csv",
    "draft": "draft demo-data/north.csv",
    "predict": "predict model demo-data/unseen.csv --out predicted.csv",
    "silo status": f"silo status {SILO}",
    "silo review": f"silo review breast-cancer {SILO}",
    "silo policy": f"silo policy {SILO}",
    "silo ledger": f"silo ledger {SILO}",
    "silo receipt": f"silo receipt --person {{erased}} {SILO}",
    "silo restrict": f"silo restrict --person {{other}} {SILO}",
    "silo erase": f"silo erase --person {{other}} --yes {SILO}",
}
"""`other` is a new patient in each run, so that each run files a request."""


class Cost(NamedTuple):
    cpu_seconds: float
    peak_mb: float


def cost_of(command: list[str], folder: Path) -> Cost:
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)  # noqa: S603
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{shlex.join(command)} failed:\n{output.read().decode()}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def median_cost(commands: list[list[str]], folder: Path) -> Cost:
    costs = [cost_of(command, folder) for command in commands]
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


@contextmanager
def coordinator_running(folder: Path) -> Iterator[None]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    state, quiet = ["--dir", str(folder / "coordinator")], subprocess.DEVNULL
    command = [*RESCIND, "coordinator", "run", *state, "--address", address, "--console", "off"]
    health = [*RESCIND, "coordinator", "health", *state]
    with subprocess.Popen(command, stdout=quiet, stderr=quiet) as daemon:  # noqa: S603
        try:
            while subprocess.run(health, capture_output=True).returncode:  # noqa: S603
                if daemon.poll() is not None:
                    sys.exit(f"{shlex.join(command)} has stopped.")
            yield
        finally:
            daemon.terminate()


def measure(folder: Path) -> dict[str, object]:
    start = time.perf_counter()
    cost_of([*RESCIND, "demo", "--dir", str(folder)], folder)
    demo_seconds = time.perf_counter() - start

    rows = (folder / "demo-data" / "north.csv").read_text().splitlines()[1:]
    erased, *others = (row.partition(",")[0] for row in rows)
    torch = median_cost([[sys.executable, "-c", "import torch"]] * RUNS, folder)
    costs = {}
    for name, command in COMMANDS.items():
        patients = [others.pop() for _ in range(RUNS)]
        lines = [command.format(erased=erased, other=patient) for patient in patients]
        costs[name] = median_cost([[*RESCIND, *line.split()] for line in lines], folder)
    with coordinator_running(folder):
        status = [*RESCIND, "operator", "status", "--dir", "coordinator"]
        costs["operator status"] = median_cost([status] * RUNS, folder)
    return {
        "demo_wall_seconds": round(demo_seconds, 1),
        "import_torch": _rounded(torch),
        "commands": {
            name: _rounded(cost)
            | {
                "cpu_vs_torch": round(cost.cpu_seconds / torch.cpu_seconds, 2),
                "memory_vs_torch": round(cost.peak_mb / torch.peak_mb, 2),
            }
            for name, cost in costs.items()
        },
    }


def _rounded(cost: Cost) -> dict[str, float]:
    return {"cpu_seconds": round(cost.cpu_seconds, 2), "peak_mb": round(cost.peak_mb)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        print(json.dumps(measure(Path(place))))
