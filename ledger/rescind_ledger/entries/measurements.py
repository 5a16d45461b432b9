"""The coordinator's entries on what was measured: quality, probe rows and statistics."""

from typing import Literal

from rescind_core.quality import Binning, Counted, Decision, Estimate, Figures
from rescind_core.schema import Document, Hex32


class EvaluationRequested(Document):
    """It ends with an `evaluation` entry, or with an `evaluation-stop`."""

    kind: Literal["evaluation-request"] = "evaluation-request"
    job_digest: Hex32
    new_persons: bool
    by: str


class EvaluationStopped(Document):
    kind: Literal["evaluation-stop"] = "evaluation-stop"
    job_digest: Hex32
    reason: str
    is_last: bool = False
    """Whether the silos can pay for no more evaluations on the holdout until the next training."""


class Evaluated(Figures):
    """A model's quality. Formats 1 and 2 have only accuracy, AUROC and the error."""

    kind: Literal["evaluation"] = "evaluation"
    job_digest: Hex32
    model: Hex32
    """The weights that were measured."""
    on: Literal["holdout", "new persons"] = "holdout"
    silos: tuple[str, ...] = ()
    unit: Counted = "persons"
    groups: dict[str, dict[str, Figures]] = {}
    """By column, and by its category or band."""
    classes: tuple[str, ...] = ()
    order: dict[str, tuple[str, ...]] = {}
    """Each column's groups as the job lists them, since a signed line has its keys sorted."""
    binning: Binning | None = None
    decision: Decision | None = None
    """For two classes: the calibration and the threshold that the figures are for."""
    is_fitted: bool = False
    """Whether the decision was fitted to these same counts."""
    run: str | None = None
    """If an exact erasure or a refresh had the model evaluated before serving it: its run."""


class ProbeSupplied(Document):
    """The operator's rows, on which each later model is scored. It replaces any of that name."""

    kind: Literal["probe"] = "probe"
    job_digest: Hex32
    name: str
    digest: Hex32 | None
    """None if the probe is removed."""
    by: str


class ProbeScore(Document):
    name: str
    digest: Hex32
    rows: int
    what: str
    """What the value is, such as "share predicted as yes"."""
    value: float


class Probed(Document):
    kind: Literal["probe-scores"] = "probe-scores"
    job_digest: Hex32
    model: Hex32
    scores: tuple[ProbeScore, ...]


class ColumnFigures(Document):
    column: str
    count: Estimate
    missing: Estimate
    mean: Estimate | None
    histogram: tuple[tuple[str, Estimate], ...]


class SurvivalCurve(Document):
    column: str | None
    group: str | None
    """A category of that column. Both are None for the curve of all persons."""
    points: tuple[tuple[float, Estimate], ...]
    """Each time, and the Kaplan-Meier estimate of survival until then."""


class Described(Document):
    """Statistics over one row of each person, at all silos in the sum."""

    kind: Literal["statistics"] = "statistics"
    job_digest: Hex32
    columns: tuple[ColumnFigures, ...]
    survival: tuple[SurvivalCurve, ...] = ()


MeasurementEntry = (
    EvaluationRequested | EvaluationStopped | Evaluated | ProbeSupplied | Probed | Described
)
