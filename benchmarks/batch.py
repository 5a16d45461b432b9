"""Time one `rescind silo erase` of many persons on real daemons, up to the last receipt.

`python -m benchmarks.batch N ...` measures other batch sizes than 10,000 and 100,000.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.harness.real_federation import daemon_process
from rescind.simulation import parties
from rescind_coordinator.planning import planner
from rescind_coordinator.rpc.client import Operator
from rescind_crypto.hashing import content_digest
from rescind_learning.spec.job_file import Spec
from rescind_ledger.verify.verifier import verify
from rescind_proto.channel import dial
from rescind_silo.client.rpc import announce
from rescind_silo.data.inspection import describe_file

SILOS, RETAINED = ("a", "b", "c"), 1000
SPEC = Spec(
    name="bench",
    data={
        "person": "id",
        "label": {"column": "y", "classes": [0, 1]},
        "features": {"x": {"range": [0, 1]}},
    },
    model={"kind": "logistic"},
    training={"rounds": 3, "local_steps": 1},
    privacy={"epsilon": 4},
    erasure={"method": "retrain"},
)


def measure(persons: int) -> dict[str, float]:
    with ExitStack() as stack:
        folder, files = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        for silo, size in zip(SILOS, (persons + RETAINED, RETAINED, RETAINED), strict=True):
            rows = "".join(f"P{number},{number % 2},{number % 2}\n" for number in range(size))
            (path := folder / f"{silo}.csv").write_text(f"id,x,y\n{rows}")
            files[silo] = describe_file(path, SPEC.data)
        everyone = parties.set_up(folder, SPEC, files, cap=planner.bound_of(SPEC))
        address = stack.enter_context(daemon_process(folder / "coordinator", None)).recv()
        for silo in SILOS:
            stack.enter_context(daemon_process(folder / "silos" / silo, address))
        return asyncio.run(_erase(everyone, address, persons))


async def _erase(everyone: parties.Parties, address: str, persons: int) -> dict[str, float]:
    marks: dict[str, float] = {}
    async with dial(address, everyone.operator) as channel:
        operator, state_dir = Operator(channel), everyone.silos["a"].state_dir
        document = await operator.submit(SPEC, SILOS, SPEC.name)
        job = content_digest(document)
        for silo in everyone.silos.values():
            silo.approve(document, digest=job)
            await announce(silo.state_dir, address)
        async for _ in operator.follow(job):
            pass
        start = time.perf_counter()

        def mark(step: str) -> None:
            marks[f"{step}_seconds"] = time.perf_counter() - start - sum(marks.values())
            print(persons, step, file=sys.stderr)

        command = [sys.executable, "-m", "rescind", "silo", "erase", "--person", "-", "--yes"]
        ids = "\n".join(f"P{number}" for number in range(persons)).encode()
        await asyncio.to_thread(
            subprocess.run, [*command, "--dir", state_dir.folder], input=ids, stdout=2, check=True
        )
        mark("filing")
        await announce(state_dir, address)
        async for _ in operator.follow(job):
            pass
        mark("serving")
        export = await operator.export_audit()
        mark("export")
    issued = verify(export).certificates.values()
    mark("verify")
    ends = {(certificate.guarantee, certificate.model_after) for certificate in issued}
    receipts = len(list(state_dir.folder.glob("receipts/*.txt")))
    if (len(issued), receipts, [guarantee for guarantee, _ in ends]) != (
        persons,
        persons,
        ["exact"],
    ):
        raise SystemExit(
            f"{len(issued)} certificates and {receipts} receipts, which end in {ends}."
        )
    return {step: round(seconds, 1) for step, seconds in marks.items()}


if __name__ == "__main__":
    print(json.dumps({size: measure(size) for size in map(int, sys.argv[1:] or (10_000, 100_000))}))
