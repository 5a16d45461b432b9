"""The cases to measure, and the settings that tuning may choose from. `{}` means the defaults."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.accuracy import splits


@dataclass(frozen=True, kw_only=True)
class Case:
    split: Callable[[Path], splits.Split]
    example: str
    metric: str
    privacy: dict[str, Any]
    candidates: list[dict[str, Any]]
    runs: int
    changes: dict[str, Any] = field(default_factory=dict)


CASES = {
    "heart_shared": Case(
        split=splits.heart,
        example="heart",
        metric="accuracy",
        privacy={"epsilon": 1, "noise": "distributed"},
        candidates=[{}, *({"rounds": 40, "sample_rate": 1, "learning_rate": r} for r in (0.3, 1))],
        runs=5,
    ),
    "diabetes": Case(
        split=splits.diabetes,
        example="diabetes",
        metric="auroc",
        privacy={"epsilon": 2},
        candidates=[
            {},
            {"local_steps": 50, "sample_rate": 0.05},
            {"learning_rate": 1, "clip_norm": 2},
            {"strategy": "fedadam"},
        ],
        runs=2,
    ),
    "bank": Case(
        split=splits.bank,
        example="bank",
        metric="auroc",
        privacy={"epsilon": 2},
        candidates=[
            {},
            {"local_steps": 50, "sample_rate": 0.05},
            {"learning_rate": 1, "clip_norm": 2},
            {"learning_rate": 2, "class_weights": {"yes": 4}},
        ],
        runs=2,
    ),
    "fashion_local": Case(
        split=splits.fashion,
        example="fashion",
        metric="accuracy",
        privacy={"epsilon": 3},
        candidates=[{}, *({"sample_rate": 0.1, "learning_rate": rate} for rate in (1, 2.5))],
        runs=1,
    ),
    "fashion_shared": Case(
        split=splits.fashion,
        example="fashion",
        metric="accuracy",
        privacy={"epsilon": 3, "noise": "distributed"},
        candidates=[{}, *({"sample_rate": 0.1, "learning_rate": rate} for rate in (1.5, 3))],
        runs=1,
    ),
}
