"""Test the rule by which `rescind plan` says how many trainings the sizes bear.

Each case measures the AUROC lost against a single training: at the number of trainings that the
rule gives, and at four times as many, which doubles the noise.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.accuracy import splits
from benchmarks.harness import replica
from benchmarks.harness.replica import Table
from rescind_coordinator.planning.estimate import forecast
from rescind_learning.spec.job_file import Spec
from rescind_learning.spec.loader import read_job_file

_EXAMPLES = Path(__file__).parents[2] / "examples"
_RUNS = 4


def job_for(example: str, times: int | None) -> Spec:
    changes = {"privacy": {"epsilon": 4}, "refresh": {"times": times} if times else None}
    return Spec(**read_job_file(_EXAMPLES / f"{example}.yaml").model_dump() | changes)


def auroc(spec: Spec, table: Table, persons: int, silos: int, seed: int) -> float:
    """Train on a random draw of persons, and score on all the others."""
    drawn, others = np.split(
        np.random.default_rng(seed).permutation(np.unique(table.owners)), [persons]
    )
    dealt = np.array_split(drawn, silos)
    training = [table.persons(own[round(spec.data.holdout * len(own)) :]) for own in dealt]
    weights = replica.train(replica.job_of(spec, silos), training, list(map(len, dealt)))
    return table.auroc(spec, weights, others)


def measure(example: str, table: Table, persons: int, silos: int) -> dict[str, Any]:
    def scores(times: int | None) -> list[float]:
        spec = job_for(example, times)
        return [auroc(spec, table, persons, silos, seed) for seed in range(_RUNS)]

    sizes = {f"silo{number}": persons // silos for number in range(silos)}
    bearable = forecast(job_for(example, 12), sizes, code=None, pretrained=None).refresh.bearable
    single = scores(None)
    figures = {"bearable": bearable, "single": round(statistics.fmean(single), 4)}
    for key, times in (("lost", bearable), ("lost_at_four_times", 4 * bearable)):
        lost = np.subtract(single, scores(times))
        error = statistics.stdev(lost) / _RUNS**0.5
        figures[key] = {"mean": round(lost.mean(), 4), "standard_error": round(error, 4)}
    print(f"{example}, {persons} persons: {json.dumps(figures)}", file=sys.stderr)
    return figures


def main() -> None:
    torch.set_num_threads(1)
    public, (header, lines) = splits.public_data(), splits.diabetes_lines()
    hospitals = sorted((public / "heart_disease").glob("processed.*.data"))
    with tempfile.TemporaryDirectory() as scratch:
        (stays := Path(scratch) / "stays.csv").write_text("".join([header, *lines]))
        (heart := Path(scratch) / "heart.csv").write_text("".join(map(Path.read_text, hospitals)))
        cases = {  # The file, each row's person, the number of silos, and the sizes to try.
            "diabetes": (stays, splits.diabetes_patients(lines)[1], 5, (18_000, 45_000)),
            "bank": (public / "bank_marketing" / "bank-full.csv", None, 4, (16_000, 32_000)),
            "heart": (heart, None, 4, (600,)),
        }
        results = {}
        for example, (file, owners, silos, sizes) in cases.items():
            table = Table.read(job_for(example, None), file, owners)
            results[example] = {size: measure(example, table, size, silos) for size in sizes}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
