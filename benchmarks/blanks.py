"""How far blank cells move the number of alerts, with and without `data.blanks: learn`."""

import csv
import json
import tempfile
from pathlib import Path

import numpy as np

import rescind
from benchmarks import alerts
from rescind.targets import Orders

COLUMN, ONE_IN = "number_inpatient", 10


def measure(blanks: str, folder: Path) -> dict[str, list[int]]:
    setting = alerts.example("diabetes")(folder)
    data = setting.spec.data.model_copy(update={"blanks": blanks})
    setting = setting._replace(spec=setting.spec.model_copy(update={"data": data}))
    alerts.scores(setting, folder / "simulation", Orders())
    model = rescind.load(folder / "simulation" / "model")
    with setting.unseen.open(newline="") as file:
        whole = list(csv.DictReader(file))
    blanked = [row if n % ONE_IN else row | {COLUMN: ""} for n, row in enumerate(whole)]
    before, after = (model.predict(rows).probabilities[:, 1:] for rows in (whole, blanked))
    thresholds = np.quantile(before, 1 - np.array(alerts.TOP_SHARES))
    return {
        "whole": (before > thresholds).sum(axis=0).tolist(),
        "blanked": (after > thresholds).sum(axis=0).tolist(),
    }


if __name__ == "__main__":
    results = {}
    for blanks in ("learn", "middle"):
        with tempfile.TemporaryDirectory() as scratch:
            results[blanks] = measure(blanks, Path(scratch))
    print(json.dumps(results))
