"""The kinds of task that a coordinator may ask of a silo."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from rescind_core.kinds.methods import Loss


class Purpose(StrEnum):
    """A task's kind. Each has a query of the same name in federation.proto."""

    SIZE = "size"
    STATISTICS = "statistics"
    TRAINING = "training"
    SCORES = "scores"
    EVALUATION = "evaluation"
    REEVALUATION = "reevaluation"
    MONITORING = "monitoring"
    RANKING = "ranking"
    REPAIR = "repair"
    RETRAINING = "retraining"
    CHECK = "check"
    SUBTRACTION = "subtraction"


ONCE_FOR_EACH_PERSON = (Purpose.SIZE, Purpose.MONITORING)
"""The kinds that read each intake once. Every other kind has its allowance in each training."""

Cohort = Literal["everyone", "training", "holdout"]
"""Which persons a task reads: all, those in the training set, or those in the holdout."""


@dataclass(frozen=True, kw_only=True)
class TaskFacts:
    release: str
    """What leaves the silo, as the review of a job and the report say it."""
    answer: Literal["counts", "update", "running total"]
    """What it returns: counts, a model update, or the total of updates already charged."""
    cohort: Cohort | None
    """None for a task that reads no data, and so has no noise and no charge."""
    budget_line: str | None
    """The line of `rescind plan` that shows its share of the job's budget."""
    for_erasure: bool
    """Whether it serves an erasure. A silo answers such tasks even after withdrawing from a job."""
    trains: bool
    """Whether it is ordinary training. Only that may use distributed or central noise."""
    weights: Literal["none", "dropped", "kept"]
    """What a silo does with the task's model: needs none, drops it, or keeps it for later tasks."""
    losses: frozenset[Loss] = frozenset({Loss.RETAIN})
    """The losses that it may name. A task that names none has `Loss.RETAIN`."""


TASKS: Mapping[Purpose, TaskFacts] = {
    Purpose.SIZE: TaskFacts(
        release="The number of persons",
        answer="counts",
        cohort="everyone",
        budget_line="size",
        for_erasure=False,
        trains=False,
        weights="none",
    ),
    Purpose.STATISTICS: TaskFacts(
        release="Counts, means and histograms",
        answer="counts",
        cohort="everyone",
        budget_line="statistics",
        for_erasure=False,
        trains=False,
        weights="none",
    ),
    Purpose.TRAINING: TaskFacts(
        release="Updates of the model",
        answer="update",
        cohort="training",
        budget_line="training",
        for_erasure=False,
        trains=True,
        weights="dropped",
        losses=frozenset({Loss.RETAIN, Loss.RETRAIN}),
    ),
    Purpose.SCORES: TaskFacts(
        release="Counts of the model's scores, and of rows per person",
        answer="counts",
        cohort="holdout",
        budget_line="evaluation",
        for_erasure=False,
        trains=False,
        weights="dropped",
    ),
    Purpose.EVALUATION: TaskFacts(
        release="Counts by score and outcome",
        answer="counts",
        cohort="holdout",
        budget_line="evaluation",
        for_erasure=False,
        trains=False,
        weights="dropped",
    ),
    Purpose.REEVALUATION: TaskFacts(
        release="The same counts, for a later evaluation",
        answer="counts",
        cohort="holdout",
        budget_line="later evaluations",
        for_erasure=False,
        trains=False,
        weights="dropped",
    ),
    Purpose.MONITORING: TaskFacts(
        release="The same counts, on persons who came after a training",
        answer="counts",
        cohort="everyone",
        budget_line="monitoring",
        for_erasure=False,
        trains=False,
        weights="dropped",
    ),
    Purpose.RANKING: TaskFacts(
        release="For an erasure: a ranking of the layers",
        answer="counts",
        cohort="training",
        budget_line="erasure reserve",
        for_erasure=True,
        trains=False,
        weights="kept",
        losses=frozenset({Loss.RETAIN, Loss.OVERWRITE, Loss.RULE_OUT, Loss.AFTER_SUBTRACTION}),
    ),
    Purpose.REPAIR: TaskFacts(
        release="For an erasure: updates from unlearning",
        answer="update",
        cohort="training",
        budget_line="erasure reserve",
        for_erasure=True,
        trains=False,
        weights="kept",
        losses=frozenset(Loss),
    ),
    Purpose.RETRAINING: TaskFacts(
        release="For an erasure: updates from retraining",
        answer="update",
        cohort="training",
        budget_line="erasure reserve",
        for_erasure=True,
        trains=True,
        weights="dropped",
        losses=frozenset({Loss.RETRAIN}),
    ),
    Purpose.CHECK: TaskFacts(
        release="For an erasure: counts before and after",
        answer="counts",
        cohort="holdout",
        budget_line="erasure checks",
        for_erasure=True,
        trains=False,
        weights="kept",
    ),
    Purpose.SUBTRACTION: TaskFacts(
        release="If a silo is erased: the total of the updates so far",
        answer="running total",
        cohort=None,
        budget_line=None,
        for_erasure=True,
        trains=False,
        weights="none",
    ),
}
