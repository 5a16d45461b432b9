"""The erasure (unlearning) methods, and the facts about each. The verifier reads these too."""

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
    """The objective of a round of unlearning. Several methods differ in nothing else.

    "Retained" rows stay in use, and "forgotten" rows are those being erased. The values are stored
    in ledgers.
    """

    RETAIN = "retain"
    """FUSED for persons: the training loss on retained rows, in very small steps."""
    OVERWRITE = "overwrite"
    """FUSED for a silo: the training loss on retained rows, in steps that overwrite its part."""
    RECOVER = "recover"
    """Recovery: the training loss on retained rows, after rounds of FedQUIT or SCRUB."""
    AFTER_SUBTRACTION = "mend"
    """Recovery after a subtraction, which leaves the model much further from a good one."""
    RULE_OUT = "rule-out"
    """FUSED for a class: true labels on retained rows, and FedQUIT's teacher on forgotten ones."""
    FEDQUIT = "fedquit"
    """FedQUIT's teacher, on the forgotten rows alone."""
    SCRUB = "scrub"
    BAD_TEACHER = "bad-teacher"
    NEWTON = "newton"
    RETRAIN = "retrain"


@dataclass(frozen=True, kw_only=True)
class MethodFacts:
    title: str
    receipt: str
    """What the method did, as the receipt tells it to the person who asked to be erased."""
    losses: frozenset[Loss]
    """The losses that its rounds use. A charge with another loss does not show that it ran."""
    exact: bool
    """Whether it starts again from weights that never saw the erased data."""
    keeps_dp: bool
    """Whether an erased person's guarantee from differential privacy still holds afterwards."""
    rereads_with: Loss | None
    """The loss with which it reads the erased rows again, or None if it never reads them."""
    singles_out: bool
    """Whether a sum, or a part of one, holds only the requesting silo's contribution."""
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
        losses=frozenset({Loss.AFTER_SUBTRACTION}),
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
"""The losses that read erased rows again. Each is allowed only for a request with its method."""
