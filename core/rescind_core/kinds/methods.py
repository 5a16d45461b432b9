"""The erasure methods, and what holds of each. The verifier reads these facts too."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

Scope = Literal["person", "class", "silo"]
"""What a request asks to have erased."""
Method = Literal[
    "fused", "fedquit", "subtract", "sisa", "retrain", "newton", "scrub", "bad-teacher"
]


class Loss(StrEnum):
    """What a round of repair aims at. Several methods differ in nothing else."""

    RETAIN = "retain"
    """Training's own objective, in steps so short that everyone's scores stay."""
    OVERWRITE = "overwrite"
    """The labels of the retained rows, in steps that are to overwrite what a silo taught."""
    RECOVER = "recover"
    """The same, after rounds of forgetting."""
    MEND = "mend"
    """The same, after a subtraction, which leaves the model far off."""
    RULE_OUT = "rule-out"
    """The labels, and FedQUIT's teacher on the rows of an erased class."""
    FEDQUIT = "fedquit"
    """That teacher, on the forgotten rows alone."""
    SCRUB = "scrub"
    BAD_TEACHER = "bad-teacher"
    NEWTON = "newton"
    RETRAIN = "retrain"


@dataclass(frozen=True, kw_only=True)
class MethodFacts:
    title: str
    receipt: str
    """What it did, for the person who asked to be erased."""
    losses: frozenset[Loss]
    """What its rounds aim at. A charge with another loss is no evidence that this method ran."""
    exact: bool
    """Whether it starts again from weights that never saw the erased data."""
    keeps_dp: bool
    """Whether an erased person's guarantee from differential privacy still holds afterwards."""
    rereads_with: Loss | None
    """The loss under which it reads the erased rows again, if it does."""
    singles_out: bool
    """Whether a sum, or a part of one, holds only what the filing silo contributes."""
    dense: bool
    """Whether it trains an adapter that covers every weight."""
    keeps_history: bool
    """Whether the model is still the sum of its earlier rounds, as a subtraction needs."""
    may_change_nothing: bool
    """Whether it can serve a request and leave the weights as they were."""


METHODS: Mapping[Method, MethodFacts] = {
    "fused": MethodFacts(
        title="FUSED",
        receipt=(
            "Small corrections were added to some of the model's weights. "
            "They were trained without the data."
        ),
        losses=frozenset({Loss.RETAIN, Loss.OVERWRITE, Loss.RULE_OUT}),
        exact=False,
        keeps_dp=True,
        rereads_with=None,
        singles_out=False,
        dense=False,
        keeps_history=True,
        may_change_nothing=False,
    ),
    "fedquit": MethodFacts(
        title="FedQUIT",
        receipt="The model was trained to unlearn the data, and then on the rest.",
        losses=frozenset({Loss.FEDQUIT, Loss.RECOVER}),
        exact=False,
        keeps_dp=True,
        rereads_with=Loss.FEDQUIT,
        singles_out=True,
        dense=True,
        keeps_history=True,
        may_change_nothing=False,
    ),
    "subtract": MethodFacts(
        title="subtraction",
        receipt=("All that the erased organisation had added to the model was subtracted from it."),
        losses=frozenset({Loss.MEND}),
        exact=False,
        keeps_dp=True,
        rereads_with=None,
        singles_out=False,
        dense=False,
        keeps_history=True,
        may_change_nothing=True,
    ),
    "sisa": MethodFacts(
        title="SISA",
        receipt=(
            "Any part of the model that had learned from the data was set back to before it did."
        ),
        losses=frozenset({Loss.RETRAIN}),
        exact=True,
        keeps_dp=True,
        rereads_with=None,
        singles_out=False,
        dense=False,
        keeps_history=True,
        may_change_nothing=True,
    ),
    "retrain": MethodFacts(
        title="retraining",
        receipt="The model was trained again from the start, without the data.",
        losses=frozenset({Loss.RETRAIN}),
        exact=True,
        keeps_dp=True,
        rereads_with=None,
        singles_out=False,
        dense=False,
        keeps_history=False,
        may_change_nothing=False,
    ),
    "newton": MethodFacts(
        title="a Newton step",
        receipt="The estimated influence of the data was taken out of the model.",
        losses=frozenset({Loss.NEWTON}),
        exact=False,
        keeps_dp=False,
        rereads_with=Loss.NEWTON,
        singles_out=True,
        dense=False,
        keeps_history=False,
        may_change_nothing=False,
    ),
    "scrub": MethodFacts(
        title="SCRUB",
        receipt="The model was trained to unlearn the data, and to keep the rest.",
        losses=frozenset({Loss.SCRUB, Loss.RECOVER}),
        exact=False,
        keeps_dp=True,
        rereads_with=Loss.SCRUB,
        singles_out=False,
        dense=True,
        keeps_history=True,
        may_change_nothing=False,
    ),
    "bad-teacher": MethodFacts(
        title="Bad Teaching",
        receipt="The model was trained to unlearn the data, and to keep the rest.",
        losses=frozenset({Loss.BAD_TEACHER}),
        exact=False,
        keeps_dp=True,
        rereads_with=Loss.BAD_TEACHER,
        singles_out=False,
        dense=True,
        keeps_history=True,
        may_change_nothing=False,
    ),
}

REREADING: Mapping[Loss, Method] = {
    facts.rereads_with: method for method, facts in METHODS.items() if facts.rereads_with
}
"""The losses that read erased rows again, each with the method that a request must name for it."""
