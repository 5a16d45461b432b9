"""Each month's model in service, beside single trainings on the same persons."""

import statistics
from collections.abc import Mapping
from typing import Any

import numpy as np

from benchmarks.harness import replica
from benchmarks.years.accountant import Silo
from benchmarks.years.consortium import History
from benchmarks.years.scenario import JOB, LEAVER, LEAVES_IN, Patients, start_of
from rescind_learning.models.outline import outline
from rescind_learning.spec.job_file import Spec

FROM_MONTH, TARGET = 12, 0.01
_REPEATS = 8
_JOB = JOB.model_dump()
_SINGLE = Spec(**_JOB | {"refresh": None, "training": {"rounds": 40}})
"""With so little noise, twice the default rounds train it better."""
_DISTRIBUTED = Spec(
    **_JOB | {"privacy": _JOB["privacy"] | {"noise": "distributed"}, "training": {"rounds": 400}}
)
"""Its rounds have one step each, so it takes as many steps as the job."""


class Accuracy:
    def __init__(self, patients: Patients, history: History, silos: Mapping[str, Silo]) -> None:
        self._patients, self._history, self._silos = patients, history, silos

    def by_month(self) -> list[dict[str, float]]:
        rows = []
        for month, end in enumerate(self._history.months, start=1):
            weights = outline(JOB.model, JOB.data).parse(end.weights)
            rows.append(
                {
                    "auroc": self._patients.table.auroc(JOB, weights, self._patients.test),
                    "single": self._trained_again(_SINGLE, month),
                    "persons": sum(len(own) for own, _ in self._training(month)),
                }
            )
        return rows

    def summary(self, rows: list[dict[str, float]]) -> dict[str, Any]:
        """Judge the months from the twelfth on, or the last one of a shorter run."""
        first, last = min(FROM_MONTH, len(rows)), len(rows)
        judged = rows[first - 1 :]
        gaps = [row["single"] - row["auroc"] for row in judged]
        early, late = (self._repeated(JOB, month) for month in (first, last))
        return {
            "mean": statistics.fmean(row["auroc"] for row in judged),
            "mean_of_single": statistics.fmean(row["single"] for row in judged),
            "mean_gap": statistics.fmean(gaps),
            "largest_gap": max(gaps),
            "months_judged": len(gaps),
            "months_within_target": sum(gap <= TARGET for gap in gaps),
            "last_minus_twelfth": judged[-1]["auroc"] - judged[0]["auroc"],
            "deviation_of_that": float(np.hypot(early["deviation"], late["deviation"])),
            "replica_of_twelfth": early,
            "replica_of_last": late,
            "replica_of_last_with_distributed_noise": self._repeated(_DISTRIBUTED, last),
        }

    def _repeated(self, spec: Spec, month: int) -> dict[str, float]:
        scores = [self._trained_again(spec, month) for _ in range(_REPEATS)]
        return {"mean": statistics.fmean(scores), "deviation": statistics.stdev(scores)}

    def _trained_again(self, spec: Spec, month: int) -> float:
        table, (silos, sizes) = self._patients.table, zip(*self._training(month), strict=True)
        job = replica.job_of(spec, len(silos))
        weights = replica.train(job, list(map(table.persons, silos)), sizes)
        return table.auroc(spec, weights, self._patients.test)

    def _training(self, month: int) -> list[tuple[replica.Indices, int]]:
        """Return each silo's persons and released size in the month's last training.

        All who were erased by the month's end are left out.
        """
        erased = [one.patient for one in self._patients.requests if one.time < start_of(month + 1)]
        found = []
        for name, lines in self._history.months[month - 1].ledger_lines.items():
            silo = self._silos[name]
            begun = [training for training in silo.trainings() if training["seq"] <= lines]
            if begun and (name != LEAVER or month < LEAVES_IN):
                found.append((np.setdiff1d(silo.trained_on(begun[-1]), erased), begun[-1]["size"]))
        return found
