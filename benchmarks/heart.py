"""Accuracy on FLamby's heart split: default settings, no holdout, ε = 4, the mean of five runs.

Each run is a whole simulation, and the test rows of all four hospitals are pooled.
"""

import csv
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from rescind.simulation.hospitals import accuracy
from rescind.simulation.run import run
from rescind.targets import Orders
from rescind_learning.spec.loader import read_job_file

RUNS = 5
HOSPITALS = ("cleveland", "hungarian", "switzerland", "va")
JOB = Path(__file__).parents[1] / "examples" / "heart.yaml"


def write_split(source: Path, folder: Path) -> tuple[dict[str, Path], Path]:
    """Return each hospital's training file, and the file of all test rows."""
    rows = {h: (source / f"processed.{h}.data").read_text().splitlines() for h in HOSPITALS}
    parts: dict[str, list[str]] = {name: [] for name in (*HOSPITALS, "test")}
    with (source / "flamby_split.csv").open(newline="") as file:
        for entry in csv.DictReader(file):
            part = entry["centre"] if entry["split"] == "train" else "test"
            parts[part].append(rows[entry["centre"]][int(entry["row0"])])
    for name, lines in parts.items():
        (folder / f"{name}.csv").write_text("\n".join(lines) + "\n")
    return {hospital: folder / f"{hospital}.csv" for hospital in HOSPITALS}, folder / "test.csv"


def measure(source: Path, folder: Path, runs: int = RUNS) -> dict[str, object]:
    spec = read_job_file(JOB)
    spec = spec.model_copy(update={"data": spec.data.model_copy(update={"holdout": 0.0})})
    files, test = write_split(source, folder)
    accuracies, spent = [], []
    for number in range(runs):
        audit = run(spec, files, folder / f"run{number}", Orders())
        accuracies.append(accuracy(folder / f"run{number}" / "model", test))
        spent += [silo.epsilon for silo in audit.spending.values() if silo.epsilon]
    return {
        "accuracy": round(statistics.fmean(accuracies), 4),
        "runs": [round(value, 4) for value in accuracies],
        "epsilon_spent": round(max(spent), 3),
    }


if __name__ == "__main__":
    data = Path(os.environ.get("RESCIND_DATA", "")) / "heart_disease"
    if not (data / "flamby_split.csv").exists():
        sys.exit("Set RESCIND_DATA to the folder that docs/reference/benchmarks.md describes.")
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(data, Path(scratch), int(os.environ.get("RUNS", RUNS)))))
