"""How well an evaluation's figures and intervals hold. `PARTS=coverage` runs only that part.

- `coverage` repeats the two sums on fresh samples of made-up populations, with fresh noise.
- `rows` does so on Diabetes 130, whose patients have several rows, with a trained model's scores.
- `federations` runs whole simulations with the default holdout, and compares what they report with
  the served model's figures on a separate fifth of the data.
"""

import contextlib
import io
import json
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import metrics

import rescind
from benchmarks.accuracy import splits
from benchmarks.accuracy.baselines import score
from benchmarks.harness.evaluation import Population, population, single_figures, spec_for
from rescind.simulation.run import run
from rescind.targets import Orders
from rescind_core.quality import Decision
from rescind_learning.data.encoding import Encoder
from rescind_learning.data.sources import read_source
from rescind_learning.spec.loader import read_job_file
from rescind_ledger.entries.measurements import Evaluated

EXAMPLES = Path(__file__).parents[1] / "examples"
TRIALS, RUNS = int(os.environ.get("TRIALS", 200)), int(os.environ.get("RUNS", 4))
HOLDOUTS = ((10_000, 6.3), (1000, 6.3), (300, 0))
"""The persons in a holdout, and the noise in its sum. Five silos at ε = 2 have about 6.3."""


def coverage(kind: str, rows: Population, persons: int, noise: float) -> dict[str, float]:
    """Return for each figure how often its interval held the population's own value."""
    spec, random = spec_for(kind), np.random.default_rng()
    decision = Decision(threshold=0.15)
    true = single_figures(rows.evaluate(spec, random, decision=decision).figures)
    held = defaultdict[str, list[bool]](list)
    for _ in range(TRIALS):
        found = rows.evaluate(spec, random, persons=persons, noise=noise, decision=decision)
        for name, one in single_figures(found.figures).items():
            held[name].append(abs(one.value - true[name].value) <= one.margin)
    return {name: round(float(np.mean(own)), 3) for name, own in held.items()}


def diabetes_stays(folder: Path) -> Population:
    """Return the test set's rows with their patients, as a simulation's model scores them."""
    federation("diabetes", 0, folder)
    model, path = rescind.load(folder / "run/model"), folder / "test.csv"
    lines = path.read_text().splitlines()[1:]
    test = Encoder(read_source(path, model.data, model.data.label_columns), model.data)
    return Population(
        np.log(model.outputs(test.inputs())), test.labels(), splits.diabetes_patients(lines)[1]
    )


def federation(name: str, seed: int, folder: Path) -> dict[str, float]:
    split, spec = getattr(splits, name)(folder, seed), read_job_file(EXAMPLES / f"{name}.yaml")
    with contextlib.redirect_stderr(io.StringIO()):
        audit = run(spec, split.training, folder / "run", Orders())
    ((_, reported),), model = audit.evidence.logged(Evaluated), rescind.load(folder / "run/model")
    test = Encoder(read_source(split.test, model.data, model.data.label_columns), model.data)
    labels, answers = test.labels(), model.outputs(test.inputs())
    if name == "flchain":
        tested = {"c_index": score("c_index", labels, answers)}
    else:
        model.decision, risks = None, answers[:, 1]
        tested = {
            "auroc": metrics.roc_auc_score(labels, risks),
            "average_precision": metrics.average_precision_score(labels, risks),
            "calibration": labels.mean() / risks.mean(),
            "log_loss": metrics.log_loss(labels, risks),
            "uncalibrated_log_loss": metrics.log_loss(labels, model.outputs(test.inputs())),
        }
    found = {f"test_{key}": float(value) for key, value in tested.items()}
    for key, one in single_figures(reported).items():
        if key in tested:
            found |= {key: one.value, f"{key}_margin": one.margin, f"{key}_noise": one.noise}
    print(name, found, file=sys.stderr)
    return found


def federations(name: str) -> dict[str, float]:
    runs = []
    for seed in range(RUNS):
        with tempfile.TemporaryDirectory() as folder:
            runs.append(federation(name, seed, Path(folder)))
    keys = set.intersection(*map(set, runs))
    means = {key: round(float(np.mean([one[key] for one in runs])), 4) for key in sorted(keys)}
    return means | {"largest_noise": max(one.get("auroc_noise", 0) for one in runs)}


if __name__ == "__main__":
    parts, results = os.environ.get("PARTS", "coverage,rows,federations"), dict[str, Any]()
    if "coverage" in parts:
        results["coverage"] = {
            f"{kind}, {persons} persons, noise {noise}": coverage(
                kind, population(kind), persons, noise
            )
            for kind in ("two", "several", "number", "survival")
            for persons, noise in HOLDOUTS
        }
    if "rows" in parts:
        with tempfile.TemporaryDirectory() as folder:
            results["rows"] = coverage("two", diabetes_stays(Path(folder)), 11_400, 6.3)
    if "federations" in parts:
        results |= {name: federations(name) for name in ("diabetes", "bank", "flchain")}
    print(json.dumps(results))
