"""The kinds of label: what a model predicts, and all that differs between those kinds.

Each kind is one class with the methods of `base.LabelKind`, and has its case in `label_kind`.
"""

from typing import assert_never

from rescind_learning.labels.base import LabelKind
from rescind_learning.labels.classification import Classification
from rescind_learning.labels.regression import Regression
from rescind_learning.spec.data_spec import Data


def label_kind(data: Data) -> LabelKind:
    match kind := data.label.kind:
        case "classes":
            return Classification(data.label_column, data.label.classes)
        case "number":
            return Regression(data.label_column, data.label.span)
        case _:
            assert_never(kind)
