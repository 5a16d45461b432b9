"""What happens in which month: the job, the silos, the patients' arrivals and their requests."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy import splits
from benchmarks.harness.replica import Indices, Table
from rescind_learning.spec.loader import read_job_file

JOB = read_job_file(Path(__file__).with_name("job.yaml"))
MONTHS, ERASURES_A_MONTH = 36, 20
FOUNDERS = ("a", "b", "c", "d", "e")
JOINER, JOINS_IN = "f", 5
LEAVER, LEAVES_IN = "e", 14
_FIRST_YEAR = 2030


class Request(NamedTuple):
    time: datetime
    silo: str
    patient: int


def start_of(month: int) -> datetime:
    """Return when a month begins. The first is month 1."""
    years, rest = divmod(month - 1, 12)
    return datetime(_FIRST_YEAR + years, rest + 1, 1, tzinfo=UTC)


def silos_in(month: int) -> list[str]:
    """Return the silos that get an extract when this month begins."""
    founders = [silo for silo in FOUNDERS if silo != LEAVER or month <= LEAVES_IN]
    return founders + [JOINER] * (month >= JOINS_IN)


class Patients:
    """Diabetes 130. A fifth of its patients are the test set, and the rest arrive in equal lots."""

    def __init__(self, folder: Path) -> None:
        self._header, self._lines = splits.diabetes_lines()
        self.ids, owners = splits.diabetes_patients(self._lines)
        (file := folder / "everyone.csv").write_text("".join([self._header, *self._lines]))
        self.table = Table.read(JOB, file, owners)
        is_test = splits.deal(owners, [1]) < 0
        self.test = np.unique(owners[is_test])
        self._random = np.random.default_rng(0)
        lots = [(silo, month) for month in range(1, MONTHS + 1) for silo in silos_in(month)]
        others = self._random.permutation(np.unique(owners[~is_test]))
        self.arrivals = dict(zip(lots, np.array_split(others, len(lots)), strict=True))
        """By silo and month: the patients who are new."""
        self.requests = list(self._requests())

    def of(self, silo: str, month: int) -> Indices:
        """Return all patients who have come to a silo up to this month."""
        lots = (lot for (to, when), lot in self.arrivals.items() if to == silo and when <= month)
        return np.concatenate(list(lots))

    def extract(self, silo: str, month: int) -> str:
        """Return a silo's file. It keeps every earlier patient, the erased too."""
        rows = np.flatnonzero(np.isin(self.table.owners, self.of(silo, month)))
        return "".join([self._header, *(self._lines[row] for row in rows)])

    def _requests(self) -> Iterator[Request]:
        """Draw each month's erasures: at any time of it, by any patient of a member."""
        erased: list[int] = []
        for month in range(1, MONTHS + 1):
            start, length = start_of(month), start_of(month + 1) - start_of(month)
            members = set(silos_in(max(1, month - 1))) & set(silos_in(month + 1))
            for share in np.sort(self._random.random(ERASURES_A_MONTH)):
                silo = str(self._random.choice(sorted(members)))
                erased.append(int(self._random.choice(np.setdiff1d(self.of(silo, month), erased))))
                seconds = int(share * length.total_seconds())
                yield Request(start + timedelta(seconds=seconds), silo, erased[-1])
