"""Compare the transformer on Tiny Shakespeare, with and without DP, with two baselines."""

import csv
import json
import runpy
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.accuracy.splits import public_data
from rescind.simulation.hospitals import accuracy
from rescind.simulation.run import run
from rescind.targets import Orders
from rescind_learning.spec.job_file import Spec
from rescind_learning.spec.loader import read_job_file

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "shakespeare.py"))
PRIVATE = {"privacy": {"epsilon": 8}, "training": {}}
CHANGES = {
    "without_privacy": {},
    "for_each_speaker": PRIVATE,
    "for_each_row": PRIVATE | {"person": None},
}


def counting(train: list[Path], test: Path, context: int) -> float:
    """Return the accuracy of guessing the commonest next token, given 0 or 1 tokens of context."""

    def pairs(path: Path) -> list[tuple[str, str]]:
        with path.open(newline="") as file:
            return [(row["text"][-1:] * context, row["next"]) for row in csv.DictReader(file)]

    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for before, after in (pair for path in train for pair in pairs(path)):
        counts[before][after] += 1
    unseen = pairs(test)
    return sum(counts[before].most_common(1)[0][0] == after for before, after in unseen) / len(
        unseen
    )


def measure(folder: Path) -> dict[str, float]:
    EXAMPLE["write"](public_data() / "tiny_shakespeare" / "input.txt", folder)
    files, unseen = {s: folder / f"{s}.csv" for s in EXAMPLE["SILOS"]}, folder / "unseen.csv"
    found = {
        name: counting(list(files.values()), unseen, context)
        for context, name in enumerate(("commonest", "bigram"))
    }
    for name, changes in CHANGES.items():
        job = read_job_file(folder / "job.yaml").model_dump() | changes
        job["data"]["person"] = job.pop("person", "speaker")
        run(Spec(**job), files, folder / name, Orders())
        found[name] = accuracy(folder / name / "model", unseen)
    return {name: round(value, 3) for name, value in found.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(Path(scratch))))
