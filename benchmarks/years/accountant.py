"""Follow each patient through their silo's ledger, and add up their ε with dp-accounting.

A patient's intake is taken from when the benchmark first delivered them: it is the number of sizes
that the ledger had released by then. Only their position comes from the silo, as it needs its key.
"""

import json
from bisect import bisect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness.replica import Indices
from benchmarks.years.consortium import History
from benchmarks.years.scenario import JOB, Patients
from rescind_ledger.export.layout import ledger_file
from rescind_silo.data.extracts import Extracts
from rescind_silo.persons.known_persons import as_array
from rescind_silo.storage.state_dir import StateDir
from tests.support.oracle import epsilon_of


class Silo:
    """One silo's ledger as plain JSON, and the place of each of its patients."""

    def __init__(self, name: str, folder: Path, patients: Patients, history: History) -> None:
        self.entries = list(map(json.loads, history.export[ledger_file(name)].splitlines()))
        self._spends = [entry for entry in self.entries if entry["kind"] == "spend"]
        sizes = [spend["seq"] for spend in self._spends if spend["purpose"] == "size"]
        lots = [
            (patients.arrivals[silo, month], bisect(sizes, lines))
            for (silo, month), lines in history.deliveries.items()
            if silo == name
        ]
        self.patients = np.concatenate([lot for lot, _ in lots])
        self.intakes = np.concatenate([np.full(len(lot), intake) for lot, intake in lots])
        self._state_dir = StateDir(folder / "silos" / name)
        self._ids, hashes = patients.ids[self.patients], self._state_dir.pseudonyms(JOB.name)
        self.positions = np.array(list(map(hashes.position, self._ids)))
        self._tags = as_array(map(hashes.tag, self._ids))

    def epsilons(self) -> list[float]:
        """Return each patient's ε. One who was erased is charged as if they had stayed."""
        edges = sorted({edge for spend in self._spends for edge in spend["cohort"]})
        # Between two edges, every position is in the same cohorts.
        places = [
            (int(intake), edges[bisect(edges, position) - 1])
            for intake, position in zip(self.intakes, self.positions, strict=True)
        ]
        found = {at: epsilon_of(self._spends, *at, JOB.privacy.delta) for at in set(places)}
        return [found[at] for at in places]

    def count_misplaced(self) -> int:
        """Return for how many patients the silo's own record has another intake, or none."""
        known = Extracts(self._state_dir, JOB.name).known()
        entries = known.index_of(self._tags)
        return int(((entries < 0) | (known.spellings["intake"][entries] != self.intakes)).sum())

    def trainings(self) -> list[dict[str, Any]]:
        return [entry for entry in self.entries if entry["kind"] == "begin"]

    def trained_on(self, training: Mapping[str, Any]) -> Indices:
        first, last = training["intakes"]
        is_read = (first <= self.intakes) & (self.intakes <= last)
        return self.patients[is_read & (self.positions >= JOB.data.holdout)]


def summary(silos: Mapping[str, Silo]) -> dict[str, Any]:
    epsilons = np.concatenate([silo.epsilons() for silo in silos.values()])
    return {
        "persons": len(epsilons),
        "largest_epsilon": round(float(epsilons.max()), 4),
        "above_the_cap": int((epsilons > JOB.privacy.epsilon).sum()),
        "intakes_that_differ": sum(silo.count_misplaced() for silo in silos.values()),
    }
