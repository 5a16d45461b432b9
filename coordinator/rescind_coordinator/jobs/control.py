"""Whether a job is paused or has ended, and which silos it has barred, all read from the log."""

from collections import defaultdict

from rescind_coordinator.storage.store import Store
from rescind_ledger.entries.coordinator import ENDINGS, Failed, Steered, Summed
from rescind_ledger.entries.silo import Ending

_STRIKES = 30
_FAILURE, _SUCCESS = 10, -1
"""Three failures bar a silo. Ten good sums make up for one, so a long job survives bad luck."""


class HaltedError(Exception):
    """The job must stop where it is. What it has saved is kept."""


class Control:
    def __init__(self, store: Store, job_digest: str) -> None:
        self._store, self._job = store, job_digest
        self._read = 0
        self._last: Steered | None = None
        self._strikes: defaultdict[str, int] = defaultdict(int)
        self._spoilers: set[str] = set()

    @property
    def last(self) -> Steered | None:
        """The latest pause, resumption, cancellation or retirement."""
        self._catch_up()
        return self._last

    @property
    def paused(self) -> bool:
        return bool(self.last and self.last.action == "pause")

    @property
    def ending(self) -> Ending | None:
        """Whether the job was cancelled or retired."""
        return ENDINGS.get(self.last.action) if self.last else None

    @property
    def barred(self) -> dict[str, str]:
        """The silos that are left out until the job is resumed, and why.

        A silo that keeps failing is barred because each failed sum spends the others' budget.
        """
        self._catch_up()
        failing = (silo for silo, n in self._strikes.items() if n > _STRIKES - _FAILURE)
        reasons = dict.fromkeys(failing, "has cost the others a charge or a timeout three times")
        reasons |= dict.fromkeys(self._spoilers, "dealt shares that do not give its secret")
        return {
            silo: f"{why}, and is out until the job is resumed" for silo, why in reasons.items()
        }

    def _catch_up(self) -> None:
        for record in self._store.log[self._read :]:
            match record.entry:
                case Steered(job_digest=self._job) as steered:
                    self._last = steered
                    if steered.action == "resume":
                        self._strikes.clear()
                        self._spoilers.clear()
                case Failed(job_digest=self._job) as failed:
                    self._spoilers.update(failed.spoiled_by)
                    for silo in failed.dropped:
                        self._strikes[silo] += _FAILURE
                case Summed(job_digest=self._job) as summed:
                    for silo in summed.charges.keys() & self._strikes.keys():
                        self._strikes[silo] = max(0, self._strikes[silo] + _SUCCESS)
        self._read = len(self._store.log)
