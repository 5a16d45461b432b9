"""Run the grid, and leave each cell's results, the tables and the plot in runs/erasure.

`SCENARIOS=persons,refresh` and `MODELS=mlp` pick some of the cells. `RESUME=1` keeps those that an
earlier run has finished.
"""

import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from benchmarks.erasure import report
from benchmarks.erasure.grid import Cell, cells, save

OUTPUT = Path("runs/erasure")


def _is_picked(name: str, variable: str) -> bool:
    return name in os.environ.get(variable, name).split(",")


def _file_of(cell: Cell) -> Path:
    privacy = "dp" if cell.private else "no-dp"
    return OUTPUT / "cells" / f"{cell.model}-{cell.scenarios}-{privacy}-{cell.seed}.json"


def main() -> None:
    os.environ |= {"GRPC_VERBOSITY": "NONE", "OPENBLAS_NUM_THREADS": "1"}
    (OUTPUT / "cells").mkdir(parents=True, exist_ok=True)
    picked = [
        cell
        for cell in cells()
        if _is_picked(cell.scenarios, "SCENARIOS") and _is_picked(cell.model, "MODELS")
    ]
    if not picked:
        known = ", ".join(dict.fromkeys(f"{cell.model} with {cell.scenarios}" for cell in cells()))
        raise SystemExit(f"MODELS and SCENARIOS pick no trial. There are: {known}.")
    if os.environ.get("RESUME") != "1":
        for cell in picked:
            _file_of(cell).unlink(missing_ok=True)
    processes = min(2, len(os.sched_getaffinity(0)))
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        running = {pool.submit(save, c, _file_of(c)): c for c in picked if not _file_of(c).exists()}
        for done, future in enumerate(as_completed(running), start=1):
            result = repr(future.exception()) if future.exception() else "done"
            print(f"{done} of {len(running)}, {running[future]}: {result}", file=sys.stderr)
    for future in running:
        future.result()
    rows = [row for cell in picked for row in json.loads(_file_of(cell).read_text())]
    print(json.dumps(report.write(rows, OUTPUT)))


if __name__ == "__main__":
    main()
