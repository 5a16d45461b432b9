"""Split scikit-learn's digits among three silos, and keep some aside to try the model on.

Rescind does not install scikit-learn, so first run: pip install scikit-learn
"""

import sys
from pathlib import Path

import numpy as np

try:
    from sklearn.datasets import load_digits
except ModuleNotFoundError:
    sys.exit("This example takes its digits from scikit-learn. Run: pip install scikit-learn")

UNSEEN = 300


def write_digits(folder: Path) -> None:
    digits = load_digits()
    x, y = digits.images.astype(np.uint8), digits.target
    unseen, training = np.split(np.random.RandomState(0).permutation(len(y)), [UNSEEN])
    parts = {"a": training[0::3], "b": training[1::3], "c": training[2::3], "unseen": unseen}
    parts["unseen-threes"] = unseen[y[unseen] == 3]
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in parts.items():
        np.savez(folder / f"{name}.npz", x=x[rows], y=y[rows])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Usage: python examples/digits.py FOLDER")
    write_digits(Path(sys.argv[1]))
