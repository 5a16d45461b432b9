"""The kinds of label: what a model predicts, and all that differs between those kinds.

Each kind is one class with the methods of `base.LabelKind`, and has its case in `label_kind`.
"""

from typing import assert_never, cast

from rescind_learning.labels.base import LabelKind
from rescind_learning.labels.classification import Classification
from rescind_learning.labels.regression import Regression
from rescind_learning.labels.survival import Survival
from rescind_learning.spec.data_spec import Data, Event, Time


def label_kind(data: Data) -> LabelKind:
    match kind := data.label.kind:
        case "classes":
            return Classification(data.label_column, data.label.classes)
        case "number":
            return Regression(data.label_column, data.label.span)
        case "survival":
            return Survival(cast(Time, data.label.time), cast(Event, data.label.event))
        case _:
            assert_never(kind)
