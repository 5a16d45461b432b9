"""Test the rule by which `rescind plan` calls a job hopeless, on ever fewer persons."""

import json
import sys

import numpy as np
import torch

from benchmarks.accuracy import splits
from benchmarks.accuracy.__main__ import EXAMPLES
from benchmarks.harness import replica
from rescind_coordinator.planning.estimate import forecast
from rescind_learning.spec.job_file import Spec
from rescind_learning.spec.loader import read_job_file

_RUNS = 8
_CASES = {
    "bank": ("bank_marketing/bank-full.csv", (25, 70, 200, 400)),
    "heart": ("heart_disease/processed.cleveland.data", (11, 25, 60)),
}


def measure(name: str, file: str, each: int) -> dict[str, float]:
    """Train on three silos of `each` persons at ε = 2, and score on all other persons."""
    spec = Spec(
        **read_job_file(EXAMPLES / f"{name}.yaml").model_dump() | {"privacy": {"epsilon": 2}}
    )
    table, job = replica.Table.read(spec, splits.public_data() / file), replica.job_of(spec, 3)
    planned, scores = forecast(spec, dict.fromkeys("abc", each), code=None, pretrained=None), []
    for seed in range(_RUNS):
        persons = np.random.default_rng(seed).permutation(len(table.owners))
        trained = int((1 - spec.data.holdout) * each)
        silos = [table.persons(own[:trained]) for own in persons[: 3 * each].reshape(3, -1)]
        scores.append(table.auroc(spec, replica.train(job, silos, [each] * 3), persons[3 * each :]))
    assert planned.training  # noqa: S101
    return {
        "noise_share": round(planned.training.noise_share(planned.weights), 2),
        "hopeless": bool(planned.hopeless),
        "auroc": round(float(np.mean(scores)), 2),
        "lowest": round(min(scores), 2),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    results = {}
    for name, (file, sizes) in _CASES.items():
        for each in sizes:
            results[f"{name}_{each}"] = found = measure(name, file, each)
            print(name, each, found, file=sys.stderr)
    print(json.dumps(results))
