"""A job file's `evaluation` section: what is measured, and how a prediction is decided."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from rescind_core.schema import Document
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.fields import Text, ValueErrorAt, require_distinct

_MOST_GROUPS = 50
Probability = Annotated[float, Field(gt=0, lt=1)]


class Evaluation(Document):
    groups: tuple[Text, ...] = ()
    """Features or attributes by which every figure is also given, such as `[sex, age]`. Together
    they take 40% of an evaluation's budget.
    """
    bands: dict[Text, tuple[float, ...]] = {}
    """For a number in `groups`: the values at which a new band begins, such as `{age: [40, 65]}`.
    Default: four equal bands.
    """
    calibrate: bool = True
    """For two classes: whether the served probabilities are corrected by the holdout's counts."""
    threshold: Probability | None = None
    """For two classes: predict the second wherever its probability is at least this. Give at most
    one of `threshold`, `recall` and `precision`.
    Default: 0.5; with `class_weights`, the probability that those weights make the tipping point.
    """
    recall: Probability | None = None
    """Choose the threshold so that this share of the second class's rows is found."""
    precision: Probability | None = None
    """Choose the lowest threshold at which this share of flagged rows is of the second class."""
    repeats: int = Field(default=1, ge=0, le=100)
    """How often `rescind operator evaluate` can measure the holdout again, after each training.
    Each has twice the noise of the first evaluation. Without privacy there is no limit.
    """
    monitoring: float | None = Field(default=None, ge=0, le=0.5)
    """The share of the privacy budget for measuring the model on persons who arrive after a
    training, once for each person.
    Default: 0.05 with refreshes and a holdout; otherwise 0. Without privacy it needs no share.
    """

    @property
    def decides(self) -> list[str]:
        """The keys that are given to choose a threshold."""
        return [key for key in ("threshold", "recall", "precision") if getattr(self, key)]

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        require_distinct(self.groups, "in groups, the name", ("groups",))
        if len(self.decides) > 1:
            raise ValueError(f"{' and '.join(self.decides)} each set the threshold; keep one")
        return self

    def require_to_fit(self, data: Data) -> None:
        """Raise `ValueError` unless the section suits the job's data."""
        if self.decides and len(data.label.classes) != 2:
            raise ValueErrorAt(
                ("evaluation", self.decides[0]),
                f"evaluation.{self.decides[0]} needs a label of two classes; remove it",
            )
        needs_a_holdout = [key for key in ("groups", "recall", "precision") if getattr(self, key)]
        if needs_a_holdout and not data.holdout:
            raise ValueErrorAt(
                ("evaluation", needs_a_holdout[0]),
                f"evaluation.{needs_a_holdout[0]} needs a holdout; set data.holdout above 0",
            )
        for name in self.groups:
            if name not in data.declared:
                raise ValueErrorAt(
                    ("evaluation", "groups", name),
                    f"evaluation.groups: {name!r} is not a feature; use a name in data.features, "
                    "or declare it under data.attributes to keep it out of the model",
                )
            if max(len(data.declared[name].levels), len(self.bands.get(name, ()))) > _MOST_GROUPS:
                raise ValueErrorAt(
                    ("evaluation", "groups", name),
                    f"evaluation.groups: {name!r} has over {_MOST_GROUPS} values, and the noise "
                    "would drown each; choose a column with fewer",
                )
        if unused := data.attributes.keys() - set(self.groups):
            raise ValueErrorAt(
                ("data", "attributes", min(unused)),
                f"the attribute {min(unused)!r} is unused; add it to evaluation.groups, or drop it",
            )
        for name, cuts in self.bands.items():
            span = data.declared[name].range if name in self.groups else None
            if not (span and cuts and span[0] < cuts[0] and cuts[-1] <= span[1]) or any(
                low >= high for low, high in pairwise(cuts)
            ):
                raise ValueErrorAt(
                    ("evaluation", "bands", name),
                    f"evaluation.bands: name a number that is in evaluation.groups, and give "
                    f"rising values inside its range; {name!r} does not fit",
                )
