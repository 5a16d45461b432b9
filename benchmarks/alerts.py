"""How far erasing persons moves the number of alerts at fixed thresholds.

Each case is a whole simulation that erases three persons, one after another. `CASES=bank,heart`
picks some.
"""

import contextlib
import csv
import io
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import rescind
from benchmarks.accuracy import splits
from rescind.simulation import hospitals
from rescind.simulation.run import run
from rescind.targets import Orders, Person
from rescind_learning.spec.job_file import Spec
from rescind_learning.spec.loader import read_job_file

EXAMPLES = Path(__file__).parents[1] / "examples"
ERASURES = 3
TOP_SHARES = (0.01, 0.05, 0.2)
MLP = {"model": {"kind": "mlp"}}


class Setting(NamedTuple):
    spec: Spec
    silos: dict[str, Path]
    unseen: Path


def example(name: str, **changes: object) -> Callable[[Path], Setting]:
    def prepare(folder: Path) -> Setting:
        split, spec = getattr(splits, name)(folder), read_job_file(EXAMPLES / f"{name}.yaml")
        return Setting(Spec(**spec.model_dump() | changes), split.training, split.test)

    return prepare


def demo(folder: Path) -> Setting:
    scenario = hospitals.prepare(folder)
    return Setting(scenario.spec, scenario.files, scenario.unseen)


CASES = {
    "diabetes": example("diabetes", **MLP),
    "diabetes_additive": example("diabetes"),
    "bank": example("bank", **MLP),
    "bank_weighted": example("bank", **MLP, training={"class_weights": {"yes": 4}}),
    "bank_shared": example("bank", **MLP, privacy={"epsilon": 2, "noise": "distributed"}),
    "bank_central": example("bank", **MLP, privacy={"epsilon": 2, "noise": "central"}),
    "heart": example("heart", **MLP),
    "demo": demo,
}


def persons(setting: Setting) -> list[Person]:
    """Return whom to erase: the first person at each of three silos, or row 1 without ids."""
    column, chosen = setting.spec.data.person, []
    for silo, path in list(setting.silos.items())[:ERASURES]:
        with path.open(newline="") as file:
            chosen.append(Person(silo=silo, id=next(csv.DictReader(file)).get(column, "1")))
    return chosen


def scores(setting: Setting, folder: Path, orders: Orders) -> NDArray[np.float64]:
    """Run the simulation, and return each unseen row's log-odds of the second class."""
    with contextlib.redirect_stderr(io.StringIO()):
        run(setting.spec, setting.silos, folder, orders)
    model = rescind.load(folder / "model")
    logits = model.network.logits(model.weights, model.encode(setting.unseen)).double()
    return (logits[:, 1] - logits[:, 0]).numpy()


def measure(setting: Setting, folder: Path) -> dict[str, Any]:
    orders = [Orders(), *(Orders(erase=[person]) for person in persons(setting))]
    versions = np.array([scores(setting, folder, order) for order in orders])
    thresholds = np.quantile(versions[0], 1 - np.array(TOP_SHARES))
    alerts = (versions[:, :, None] > thresholds).sum(axis=1)
    moves = np.concatenate([np.diff(alerts, axis=0) / alerts[:-1], alerts[1:] / alerts[0] - 1])
    return {
        "rows": versions.shape[1],
        "repairs": int(np.diff(versions, axis=0).any(axis=1).sum()),
        "alerts": dict(zip(TOP_SHARES, alerts.T.tolist(), strict=True)),
        "largest_move": round(float(np.abs(moves).max()), 4),
    }


if __name__ == "__main__":
    results = {}
    for name in os.environ.get("CASES", ",".join(CASES)).split(","):
        with tempfile.TemporaryDirectory() as scratch:
            results[name] = measure(CASES[name](Path(scratch)), Path(scratch, "simulation"))
        print(name, results[name], file=sys.stderr)
    print(json.dumps(results))
