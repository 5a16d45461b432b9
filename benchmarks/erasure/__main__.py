"""Run all the trials on two processes, and leave the tables and the plot in runs/erasure.

`SCENARIOS=class,persons` and `MODELS=mlp` pick some of them.
"""

import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from benchmarks.erasure import report
from benchmarks.erasure.grid import cells, rows_of

OUTPUT = Path("runs/erasure")


def _is_picked(name: str, variable: str) -> bool:
    return name in os.environ.get(variable, name).split(",")


def main() -> None:
    os.environ |= {"GRPC_VERBOSITY": "NONE", "OPENBLAS_NUM_THREADS": "1"}
    OUTPUT.mkdir(parents=True, exist_ok=True)
    picked = [
        cell
        for cell in cells()
        if _is_picked(cell.scenario, "SCENARIOS") and _is_picked(cell.model, "MODELS")
    ]
    if not picked:
        known = ", ".join(dict.fromkeys(f"{cell.model} with {cell.scenario}" for cell in cells()))
        raise SystemExit(f"MODELS and SCENARIOS pick no trial. There are: {known}.")
    rows = []
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        running = [pool.submit(rows_of, cell) for cell in picked]
        for done, future in enumerate(as_completed(running), start=1):
            rows += future.result()
            (OUTPUT / "rows.json").write_text(json.dumps(rows))
            print(f"{done} of {len(running)}", file=sys.stderr)
    print(json.dumps(report.write(rows, OUTPUT)))


if __name__ == "__main__":
    main()
