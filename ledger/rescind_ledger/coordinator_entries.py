"""What the coordinator's log records, besides certificates."""

from typing import Literal

from rescind_crypto.mechanism import Method, Purpose, Scope
from rescind_crypto.schema import Document, Hex32
from rescind_ledger.head import Head


class Enrolled(Document):
    kind: Literal["enrol"] = "enrol"
    silo: str
    key: Hex32


class Submitted(Document):
    kind: Literal["submit"] = "submit"
    job: str
    job_digest: Hex32
    roster: tuple[str, ...]


class Summed(Document):
    kind: Literal["sum"] = "sum"
    job_digest: Hex32
    purpose: Purpose
    task: Hex32
    charges: dict[str, Head]
    """Each survivor's ledger entry for its part."""
    upload_bytes: int
    download_bytes: int
    """Both are the mean over the survivors."""
    run: str | None = None
    """The erasure run that it belongs to, if any."""
    weight: float | None = None
    """For an update: what the sum was multiplied by when it was applied."""


class ModelMade(Document):
    """A step in a job's lineage."""

    kind: Literal["model"] = "model"
    job_digest: Hex32
    model: Hex32
    parent: Hex32 | None = None
    rounds: int
    requests: tuple[str, ...] = ()
    """Empty for training; otherwise the erasure requests that it serves."""
    method: Method | None = None
    run: str | None = None


class Restricting(Document):
    request: str
    scope: Scope
    restricted_class: str | None
    repaired: bool
    """If not, the data is only suppressed, and a class's output closed."""


class Restricted(Document):
    """What is handed out from now on: the base, under the adapters of these restrictions."""

    kind: Literal["restriction"] = "restriction"
    job_digest: Hex32
    base: Hex32
    model: Hex32
    restrictions: tuple[Restricting, ...]


class Estimate(Document):
    value: float
    margin: float
    """Two standard deviations of the privacy noise. Sampling error comes on top."""


class Evaluated(Document):
    """Quality on the holdout. A figure is None where the noise drowns it."""

    kind: Literal["evaluation"] = "evaluation"
    job_digest: Hex32
    model: Hex32
    accuracy: Estimate | None
    auroc: Estimate | None
    error: Estimate | None = None
    """For regression: the mean absolute error."""


class ColumnFigures(Document):
    column: str
    count: Estimate
    missing: Estimate
    mean: Estimate | None
    histogram: tuple[tuple[str, Estimate], ...]


class Described(Document):
    """Statistics over one row of each person, at all silos in the sum."""

    kind: Literal["statistics"] = "statistics"
    job_digest: Hex32
    columns: tuple[ColumnFigures, ...]


class Downloaded(Document):
    kind: Literal["download"] = "download"
    job_digest: Hex32
    model: Hex32
    by: str


class Exported(Document):
    """An export's manifest. It is the last entry of the log inside that export."""

    kind: Literal["export"] = "export"
    by: str
    heads: dict[str, Head]
    """The end of each silo's ledger."""


CoordinatorEntry = (
    Enrolled
    | Submitted
    | Summed
    | ModelMade
    | Restricted
    | Evaluated
    | Described
    | Downloaded
    | Exported
)
