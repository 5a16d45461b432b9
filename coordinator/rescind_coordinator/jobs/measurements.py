"""What the log says of a job's evaluations and probes at present."""

import math
from dataclasses import dataclass, field

from rescind_core.kinds.methods import METHODS
from rescind_core.quality import Decision
from rescind_ledger.entries.chain import Record
from rescind_ledger.entries.coordinator import ModelMade, RefreshBegun
from rescind_ledger.entries.measurements import (
    Evaluated,
    EvaluationRequested,
    EvaluationStopped,
    Probed,
    ProbeScore,
    ProbeSupplied,
)


@dataclass
class Measurements:
    calibrating: Evaluated | None = None
    """The first evaluation since the model was last trained from the start.

    Its bins, calibration and threshold hold until the next such time, so that a repair or a later
    evaluation moves nobody's score.
    """
    has_trained_on: bool = False
    """Whether further rounds have run since. The next evaluation then calibrates anew."""
    repeats: float = 0
    """How often the holdout was measured on demand, from the latest training's budget.

    It is infinite once the silos can pay for no more.
    """
    requested: EvaluationRequested | None = None
    requested_in: int = 0
    """The line of the latest request."""
    stopped: EvaluationStopped | None = None
    """Set if the latest request ended without figures, and nothing has been evaluated since."""
    answered: Record | None = None
    """The entry that ended the latest request."""
    probes: dict[str, str] = field(default_factory=dict)
    """The digest of each probe's rows, by its name."""
    _scores: dict[str | None, dict[str, ProbeScore]] = field(default_factory=dict)
    _of_runs: dict[str | None, Evaluated] = field(default_factory=dict)

    @property
    def decision(self) -> Decision | None:
        return self.calibrating.decision if self.calibrating else None

    @property
    def lacks_a_decision(self) -> bool:
        """For two classes: whether the evaluation that was to fit one failed, or saw one class."""
        one = self.calibrating
        return one is None or (one.binning is not None and one.decision is None)

    def of_run(self, run: str) -> Evaluated | None:
        """Return the evaluation of the model that a run has yet to put in service, if any."""
        return self._of_runs.get(run)

    def scores_of(self, model: str | None) -> tuple[ProbeScore, ...]:
        """Return a model's scores on the probes that the job has at present."""
        scores = self._scores.get(model, {}).values()
        return tuple(one for one in scores if self.probes.get(one.name) == one.digest)

    def add(self, record: Record) -> None:
        if isinstance(record.entry, Evaluated):
            self.stopped = None
        match entry := record.entry:
            case ModelMade(method=method) if method and METHODS[method].exact:
                self.calibrating, self._of_runs = self._of_runs.get(entry.run), {}
                self.has_trained_on = False
                # The certificate needs the old model's. Others would be under the old calibration.
                kept = self._scores.keys() & {entry.parent} - {entry.model}
                self._scores = {model: self._scores[model] for model in kept}
            case ModelMade(run=None, requests=(), parent=str()):
                self.has_trained_on = True
            case RefreshBegun():
                self.repeats = 0
            case Evaluated(run=str()):
                self._of_runs[entry.run] = entry
            case Evaluated():
                self.repeats += bool(self.requested) and entry.on == "holdout"
                is_first = not (self.calibrating or entry.decision)
                if entry.on == "holdout" and (entry.is_fitted or is_first):
                    self.calibrating, self.has_trained_on = entry, False
                    self._scores.clear()
                self.answered = record if self.requested else self.answered
                self.requested = None
            case EvaluationRequested():
                self.requested, self.requested_in, self.stopped = entry, record.head.seq, None
            case EvaluationStopped():
                self.repeats = math.inf if entry.is_last else self.repeats
                self.requested, self.stopped, self.answered = None, entry, record
            case ProbeSupplied(digest=str(digest)):
                self.probes[entry.name] = digest
            case ProbeSupplied():
                self.probes.pop(entry.name, None)
            case Probed():
                own_scores = self._scores.setdefault(entry.model, {})
                own_scores.update({one.name: one for one in entry.scores})
