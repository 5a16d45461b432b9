"""How well the digits example unlearns the class 3, over ten whole simulations."""

import json
import runpy
import tempfile
from pathlib import Path

import numpy as np

from rescind.simulation.run import run
from rescind.targets import Class, Orders
from rescind_learning.bundle.model import Bundle
from rescind_learning.spec.loader import read_job_file

RUNS = 10
EXAMPLES = Path(__file__).parents[1] / "examples"


def accuracies(model: Path, file: Path) -> tuple[float, float]:
    """Return the accuracy on the threes, and on the other digits."""
    labels, right = Bundle.load(model).mark(file)
    return right[labels == 3].mean(), right[labels != 3].mean()


def measure(folder: Path, runs: int = RUNS) -> dict[str, dict[str, float]]:
    runpy.run_path(str(EXAMPLES / "digits.py"))["write_digits"](folder)
    spec, files = read_job_file(EXAMPLES / "digits.yaml"), {s: folder / f"{s}.npz" for s in "abc"}
    rows = []
    for place in (folder / f"run{number}" for number in range(runs)):
        run(spec, files, place, Orders())
        before = accuracies(place / "model", folder / "unseen.npz")
        (certificate,) = run(spec, files, place, Orders(erase=[Class("3")])).certificates.values()
        check = certificate.check.forgotten_after
        after = accuracies(place / "model", folder / "unseen.npz")
        rows.append([*before, *after, check.value if check else np.nan])
    names = ("threes_before", "others_before", "threes_after", "others_after", "threes_in_check")
    return {
        name: {
            f.__name__.removeprefix("nan"): round(float(f(values)), 3)
            for f in (np.nanmean, np.nanmin, np.nanmax)
        }
        for name, values in zip(names, np.transpose(rows), strict=True)
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(Path(scratch))))
