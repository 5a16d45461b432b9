"""One run of an erasure method, for a batch of erasure requests or of restrictions.

A refresh is a run of retraining, and a retirement one with no method. They may have no request.
"""

from dataclasses import dataclass, field, fields
from typing import Literal, Self

from rescind_coordinator.storage.stages import RunStage
from rescind_coordinator.storage.tables import ErasureRow, ShardProgress, weights_in
from rescind_core.kinds.methods import METHODS, Method
from rescind_ledger.entries.certificate import Check
from rescind_ledger.entries.coordinator import Summed
from rescind_ledger.entries.head import Head


@dataclass(kw_only=True)
class Progress:
    """What the method has made so far. Weights are named by digest."""

    base: str | None = None
    """Weights that take the place of the old model, under the adapter if there is one."""
    layers: list[str] = field(default_factory=list)
    adapter: str | None = None
    """The adapter's values."""
    own_total: str | None = None
    shards: list[ShardProgress] = field(default_factory=list)
    """These two replace the `JobRow`'s, when the run's model replaces the job's."""
    followed_by: Literal["fused", "distillation"] | None = None
    """How accuracy was recovered after a subtraction."""
    rounds: int = 0
    upload_bytes: int = 0
    download_bytes: int = 0
    """Both are for one silo, over all the rounds."""

    def count(self, summed: Summed) -> None:
        self.rounds += 1
        self.upload_bytes += summed.upload_bytes
        self.download_bytes += summed.download_bytes


@dataclass(kw_only=True)
class Seals:
    """How far the silos are with destroying the old weights."""

    confirmations: dict[str, Head] = field(default_factory=dict)
    """Each silo's `seal` entry."""
    receipts: list[str] = field(default_factory=list)
    """The silos that have the latest issue of their certificates."""


@dataclass(kw_only=True)
class ErasureRun:
    job: str
    number: int
    requests: list[str]
    earlier: list[str] = field(default_factory=list)
    """The requests of earlier runs whose certificates this one supersedes."""
    refresh: int | None = None
    """The number of the refresh, once it has begun as one."""
    members: list[str] = field(default_factory=list)
    """The job's roster at the time, with departed silos. Empty in formats 1 and 2."""
    restricts: bool = False
    """Whether the requests are restrictions, and not erasures."""
    departed: list[str] = field(default_factory=list)
    """The silos that this run or an earlier one erased."""
    method: Method | None
    """None once it is clear that no method can run."""
    seed: bytes
    stage: RunStage = "repairing"
    """Only `jobs.lifecycle` changes it."""
    model_before: str | None
    model_after: str | None = None
    progress: Progress = field(default_factory=Progress)
    check: Check | None = None
    seals: Seals = field(default_factory=Seals)
    settled: bool = False
    """Whether nothing is left to do or to deliver, so that it need not be read again."""

    @property
    def start(self) -> str:
        """The digest of the weights that the adapter is added to."""
        return self.progress.base or self.model_before or ""

    @property
    def is_dense(self) -> bool:
        return self.method is not None and METHODS[self.method].dense

    def weights_named(self) -> list[str | None]:
        made = self.progress
        if self.stage == "restricted":  # Further training may have replaced its base.
            return [made.adapter]
        models = (self.model_before, self.model_after, made.base, made.own_total)
        return [*models, made.adapter, *weights_in(made.shards)]

    def to_row(self) -> ErasureRow:
        return ErasureRow(
            **{name: getattr(self, name) for name in _OWN_COLUMNS},
            **vars(self.progress),
            check=self.check.model_dump() if self.check else {},
            confirmations={s: head.model_dump() for s, head in self.seals.confirmations.items()},
            receipts=self.seals.receipts,
        )

    @classmethod
    def from_row(cls, row: ErasureRow) -> Self:
        confirmations = {silo: Head(**head) for silo, head in row.confirmations.items()}
        return cls(
            **{name: getattr(row, name) for name in _OWN_COLUMNS},
            progress=Progress(**{one.name: getattr(row, one.name) for one in fields(Progress)}),
            check=Check(**row.check) if row.check else None,
            seals=Seals(confirmations=confirmations, receipts=row.receipts),
        )


_OWN_COLUMNS = [f.name for f in fields(ErasureRun) if f.name not in ("progress", "check", "seals")]
