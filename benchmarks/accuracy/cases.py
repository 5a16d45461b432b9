"""The cases to measure. Each is a job of examples/, with the defaults of training."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.accuracy import splits


@dataclass(frozen=True, kw_only=True)
class Case:
    split: Callable[[Path, int], splits.Split]
    example: str
    metric: str
    runs: int
    splits: int = 1
    """How many different splits the runs take turns on. The baselines are measured on each."""
    changes: dict[str, Any] = field(default_factory=dict)


_BANK = {"split": splits.bank, "example": "bank", "metric": "auroc", "runs": 5, "splits": 5}
_FASHION = {"split": splits.fashion, "example": "scattering", "metric": "accuracy", "runs": 2}
# The day and the month together tell one campaign from another.
_PAIRS = {"kind": "additive", "pairs": [["month", "day"], ["month", "contact"]]}

CASES = {
    "bank": Case(**_BANK),
    "bank_pairs": Case(**_BANK, changes={"model": _PAIRS}),
    "diabetes": Case(split=splits.diabetes, example="diabetes", metric="auroc", runs=5, splits=5),
    "heart": Case(
        split=splits.heart,
        example="heart",
        metric="accuracy",
        runs=20,
        changes={"privacy": {"epsilon": 1}},
    ),
    "flchain": Case(split=splits.flchain, example="flchain", metric="c_index", runs=5, splits=5),
    "fashion": Case(**_FASHION),
    "fashion_shared": Case(**_FASHION, changes={"privacy": {"epsilon": 3, "noise": "distributed"}}),
    "fashion_cnn": Case(**_FASHION, changes={"model": {"kind": "cnn"}}),
    "banking77": Case(split=splits.banking77, example="banking77", metric="accuracy", runs=2),
}
