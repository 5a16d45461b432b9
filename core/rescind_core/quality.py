"""The figures of a model's quality, as logs store them and commands show them."""

import math
from itertools import pairwise
from typing import Literal, Self

from pydantic import Field, model_validator

from rescind_core.schema import Document

MOST_BINS, MOST_ROWS = 100, 16
MAIN_FIGURES = {
    "auroc": "AUROC",
    "c_index": "C-index",
    "error": "mean absolute error",
    "accuracy": "accuracy",
}
"""The fields that judge a model by one number, with their names. The first that it has counts."""


class Estimate(Document):
    value: float
    margin: float
    """Two standard deviations of the privacy noise. Sampling error comes on top."""


class Measure(Estimate):
    """A figure whose margin covers sampling too: value ± margin is an interval of about 95%."""

    noise_margin: float | None = None
    """The margin from the privacy noise alone. None in formats 1 and 2, where `margin` is that."""
    baseline: float | None = None
    """What a trivial answer scores on the same rows."""

    def minus(self, other: "Measure") -> "Measure":
        """Return the difference. If both figures are of the same rows, its margin errs wide."""
        return Measure(
            value=rounded(self.value - other.value),
            margin=rounded(math.hypot(self.margin, other.margin)),
            noise_margin=rounded(math.hypot(self.noise, other.noise)),
        )

    @property
    def noise(self) -> float:
        return self.margin if self.noise_margin is None else self.noise_margin


class CurvePoint(Measure):
    """The observed risk among rows whose predicted risk is about `predicted`."""

    predicted: float


class Calibration(Measure):
    """The observed risk as a multiple of the predicted one, with the curve by predicted risk."""

    curve: tuple[CurvePoint, ...]


class OperatingPoint(Document):
    """What follows from predicting the second class wherever its probability is this or more."""

    threshold: float
    recall: Measure | None
    precision: Measure | None


class Figures(Document):
    """The figures for all rows, or for a group. One is None if it does not apply, or is lost."""

    count: Estimate | None = None
    accuracy: Measure | None = None
    auroc: Measure | None = None
    average_precision: Measure | None = None
    c_index: Measure | None = None
    error: Measure | None = None
    """For regression: the mean absolute error."""
    calibration: Calibration | None = None
    operating_point: OperatingPoint | None = None
    """For two classes: at the threshold that the model is served with."""
    thresholds: tuple[OperatingPoint, ...] = ()
    recall: dict[str, Measure | None] = {}
    """For more than two classes: by class."""
    lost: tuple[str, ...] = ()
    """The names of the fields that apply, but have too few rows for the noise."""


Counted = Literal["persons", "rows"]


class Binning(Document):
    """How an evaluation counts rows. No choice of it changes the privacy cost."""

    edges: tuple[float, ...] = Field(min_length=2, max_length=MOST_BINS - 1)
    """The scores, as log-odds, at which one bin ends and the next begins."""
    centres: tuple[float, ...] = ()
    """The typical score in each bin. Silos do not need them."""
    rows_each: int = Field(default=1, ge=1, le=MOST_ROWS)
    """With 1, one random row of each person counts. Otherwise all do, but a person's counts are
    scaled down to this L2 norm if they exceed it.
    """
    design_effect: float = 1
    """At most how much the variance of sampling grows because one person's rows are alike."""
    left_out: float = 0
    """Roughly what share of the rows that scaling takes away."""

    @property
    def rows_read(self) -> int:
        """The most rows of one person that are scored. They stand for any further ones."""
        return MOST_ROWS if self.rows_each > 1 else 1

    @model_validator(mode="after")
    def _edges_rise(self) -> Self:
        if any(low >= high for low, high in pairwise(self.edges)):
            raise ValueError("the edges do not rise")
        return self


class Decision(Document):
    """How the log-odds of a model of two classes become a probability, and that a prediction."""

    slope: float = Field(default=1, gt=0)
    intercept: float = 0
    threshold: float = Field(default=0.5, ge=0, le=1)
    unmet: bool = False
    """Whether the job wants a recall or a precision for which no threshold could be found."""

    @property
    def cut(self) -> float:
        """The uncalibrated log-odds from which the second class is predicted."""
        inside = min(max(self.threshold, 1e-15), 1 - 1e-15)
        return (math.log(inside / (1 - inside)) - self.intercept) / self.slope


def rounded(value: float) -> float:
    return float(f"{value:.4g}")
