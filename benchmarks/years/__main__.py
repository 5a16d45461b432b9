"""Play 36 months, or `MONTHS` of them. The chart and the monthly figures go to runs/years."""

import json
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from benchmarks.years import accountant, consortium, report, scenario
from benchmarks.years.accuracy import Accuracy
from rescind_ledger.verify.verifier import verify

OUTPUT = Path("runs/years")


def judge(folder: Path, patients: scenario.Patients, history: consortium.History) -> dict[str, Any]:
    began = time.process_time()
    audit = verify(history.export)
    verify_seconds = time.process_time() - began
    names = history.months[-1].ledger_lines
    silos = {name: accountant.Silo(name, folder, patients, history) for name in names}
    accuracy = Accuracy(patients, history, silos)
    scores = accuracy.by_month()
    rows = [
        score | {key: vars(month)[key] for key in ("wall_seconds", "cpu_seconds", "megabytes")}
        for score, month in zip(scores, history.months, strict=True)
    ]
    OUTPUT.mkdir(parents=True, exist_ok=True)
    (OUTPUT / "months.json").write_text(json.dumps(_rounded(rows)))
    report.chart(audit, history.months, scores, OUTPUT / "years.svg")
    return {
        "months": len(rows),
        "erasures": report.erasures(audit) | {"held_as_worse": history.choices},
        "auroc": accuracy.summary(scores),
        "privacy": accountant.summary(silos),
        "growth": report.growth(history.months),
        "export": {
            "entries": len(audit.log) + sum(len(silo.entries) for silo in silos.values()),
            "megabytes": sum(map(len, history.export.values())) / 1e6,
            "wall_seconds": history.export_seconds,
            "verify_cpu_seconds": verify_seconds,
        },
    }


def _rounded(figures: object) -> object:
    return json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 4))


def main() -> None:
    months = os.environ.get("MONTHS", str(scenario.MONTHS))
    if not (months.isdecimal() and 1 <= int(months) <= scenario.MONTHS):
        raise SystemExit(f"Set MONTHS to a whole number from 1 to {scenario.MONTHS}.")
    os.environ |= {"GRPC_VERBOSITY": "NONE", "OPENBLAS_NUM_THREADS": "1"}
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        patients = scenario.Patients(folder := Path(scratch))
        history = consortium.play(folder, patients, int(months))
        print(json.dumps(_rounded(judge(folder, patients, history))))


if __name__ == "__main__":
    main()
