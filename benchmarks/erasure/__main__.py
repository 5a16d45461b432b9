"""Run all the trials on two processes, and leave the table and the plot in runs/erasure."""

import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from benchmarks.erasure import report
from benchmarks.erasure.grid import cells, rows_of

OUTPUT = Path("runs/erasure")


def main() -> None:
    os.environ |= {"GRPC_VERBOSITY": "NONE", "OPENBLAS_NUM_THREADS": "1"}
    OUTPUT.mkdir(parents=True, exist_ok=True)
    rows = []
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        running = [pool.submit(rows_of, cell) for cell in cells()]
        for done, future in enumerate(as_completed(running), start=1):
            rows += future.result()
            (OUTPUT / "rows.json").write_text(json.dumps(rows))
            print(f"{done} of {len(running)}", file=sys.stderr)
    print(json.dumps(report.write(rows, OUTPUT)))


if __name__ == "__main__":
    main()
