"""The documents of the status that are about erasures, restrictions and proposals."""

from collections.abc import Iterator, Mapping
from typing import Literal

from pydantic import AwareDatetime

from rescind_coordinator.storage.stages import RequestState
from rescind_core.kinds.methods import Scope
from rescind_core.schema import Document
from rescind_ledger import wording
from rescind_ledger.entries.certificate import Certificate, Check
from rescind_ledger.entries.coordinator import Proposing
from rescind_ledger.entries.silo import Ending

RequestEnding = Literal["lifted", "became an erasure", "silo erased", "retracted", Ending]
_ENDINGS: Mapping[RequestEnding, str] = {
    "lifted": "It was lifted, and the data is in use again unless a later request covers it.",
    "became an erasure": "It became an erasure, which cannot be lifted.",
    "silo erased": "Its silo was erased from the job, with all its data.",
    "retracted": (
        "Its proposal was retracted before every silo had signed, so the model is unchanged. "
        "Signed by {signed}, where the request stays in force."
    ),
    "cancelled": "The job was cancelled, and its weights destroyed.",
    "retired": "The job was retired, and its model destroyed.",
}


class Effect(Document):
    """What a restriction does to the model."""

    has_adapter: bool
    check: Check | None
    """The holdout's figures without and with its adapter alone, if they could be measured."""
    base: str | None
    """The weights that the adapter was trained and checked on."""
    shared_with: int
    """How many other restrictions have the same adapter and check."""

    @property
    def is_flagged(self) -> bool:
        return self.check is not None and "failed" in (self.check.regression, self.check.verdict)

    def describe(self, scope: Scope) -> str:
        closed = ", and the class's output is closed" * (scope == "class")
        if self.has_adapter:
            return f"An adapter on top of the model unlearns the data{closed}."
        return (
            "No adapter could be trained, so whatever the model has learnt from the data is still "
            f"in it. The data is only left out of later tasks{closed}."
        )

    def facts(self) -> Iterator[tuple[str, str]]:
        """Yield what the check has found."""
        if (check := self.check) is None:
            return
        for name, before, after in wording.checked(check):
            yield name, f"{before} before, {after} after"
        if cost := wording.cost(check):
            yield "loss of quality", cost
        if check.forgotten_classes:
            yield "check of the class", wording.verdict(check)


class RequestView(Document):
    id: str
    """The request's id, as in `rescind silo status` and on its receipt."""
    restricts: bool
    scope: Scope
    name: str | None
    """The name of the class or the silo. None for a person."""
    subject: str
    state: RequestState
    ending: RequestEnding | None
    """How it came to an end, if its state is `ended`."""
    signed: list[str]
    awaited: list[str]
    filed_at: AwareDatetime
    deadline: AwareDatetime
    certificate: Certificate | None
    erasure: str
    """Its own id or, for a restriction, that of the erasure that would seal it."""
    effect: Effect | None = None
    """None for an erasure, and for a restriction that has not been applied to the model."""
    lifted_by: list[str] = []
    can: list[Proposing] = []
    """What can now be proposed for a restriction: to lift it, or to erase its data."""

    @property
    def is_open(self) -> bool:
        """Whether it has yet to be carried out, so that its deadline counts."""
        return self.state in ("awaiting signatures", "queued", "under way")

    @property
    def title(self) -> str:
        return f"{'restrict' if self.restricts else 'erase'} {self.subject}"

    @property
    def standing(self) -> str:
        """Its state or, if it has ended, how."""
        if self.ending in ("cancelled", "retired"):
            return f"job {self.ending}"
        return self.ending or self.state

    def how_it_ended(self) -> str:
        return _ENDINGS[self.ending].format(signed=", ".join(self.signed)) if self.ending else ""

    def guarantee_so_far(self) -> str:
        if (one := self.certificate) is None:
            return ""
        return (
            one.guarantee
            + ", FLAGGED" * one.is_flagged
            + (f", due to be exact by {one.exact_by:%Y-%m-%d}" if one.exact_by else "")
        )


class ProposalView(Document):
    number: int
    request: str
    """The id of the request that it asks for, or of the restriction that it is about."""
    time: AwareDatetime
    by: str
    action: Proposing
    subject: str
    awaited: list[str]

    @property
    def title(self) -> str:
        return f"{self.action}{' the restriction of' * (self.action == 'lift')} {self.subject}"
