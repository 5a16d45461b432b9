"""What a data protection officer should know of, and what to do about each."""

from datetime import datetime
from typing import Literal, NamedTuple

Heading = Literal["Late", "Failed", "Open, and not late", "Revoked or destroyed"]


class Kind(NamedTuple):
    heading: Heading
    title: str
    advice: str
    is_open: bool = False
    """Whether it is a state that lasts until someone acts. Otherwise it is an event."""
    when_late: str | None = None
    """For a kind whose date is a deadline: the advice once that has passed."""


class Finding(NamedTuple):
    kind: Kind
    job: str | None
    subject: str
    date: datetime
    request: str | None = None
    advice: str | None = None
    """What to do about this one, if more can be said than of its kind."""
    detail: str | None = None
    """A sentence on how it stands. Unlike the subject, it can differ by job and change in time."""

    @property
    def text(self) -> str:
        return f"{self.subject}. {self.detail}" if self.detail else self.subject


SEALED_LATE = Kind(
    "Late",
    "Erased after the deadline",
    "Record why, and tell the requester of the delay.",
)
EXACT_LATE = Kind(
    "Late",
    "Erased in time, but exact only after the deadline",
    "Judge whether the first, weaker guarantee was enough until then, and record that.",
)
UNSERVED = Kind(
    "Open, and not late",
    "Erasure not yet carried out",
    "Ask the operator if the date comes near.",
    is_open=True,
    when_late="Ask the operator what holds it up, and tell the requester of the delay.",
)
NOT_EXACT = Kind(
    "Open, and not late",
    "Erasure not yet exact",
    "Nothing before that date: a refresh is due to make it exact.",
    is_open=True,
    when_late="Have the operator refresh the model, and tell the requester of the delay.",
)
_CONNECT = "Have each silo that is named connect: it then destroys them and confirms."
UNCONFIRMED = Kind(
    "Open, and not late",
    "Old weights not confirmed as destroyed",
    _CONNECT,
    is_open=True,
    when_late=f"{_CONNECT} If it cannot, get its word in writing.",
)
END_UNCONFIRMED = Kind(
    "Open, and not late", "Weights not confirmed as destroyed", _CONNECT, is_open=True
)
RESTRICTED = Kind(
    "Open, and not late",
    "Restriction",
    "Once its ground has ended, have it lifted or turned into an erasure.",
    is_open=True,
)
REFRESH_HELD = Kind(
    "Open, and not late",
    "Refresh awaits a choice",
    "Have the operator choose. Keeping the old model keeps the weaker guarantees.",
    is_open=True,
)
FLAGGED = Kind(
    "Failed",
    "Repair flagged",
    "Have the operator train the model again without the data, or retire it.",
    is_open=True,
)
REFRESH_STOPPED = Kind(
    "Failed",
    "Refresh did not replace the model",
    "Ask the operator when the next will run. No erasure becomes exact until then.",
    is_open=True,
)
REFRESH_OVERTAKEN = REFRESH_STOPPED._replace(
    advice="Nothing: that model has since been replaced or destroyed.", is_open=False
)
ENDED_EARLY = Kind(
    "Failed", "Training ended early", "Ask the operator whether the model is fit for its purpose."
)
SPOILED = Kind(
    "Failed",
    "A silo spoiled a secure sum",
    "Ask the operator whether it was a fault or an attack.",
)
RESTORED = Kind(
    "Failed",
    "Coordinator restored from a backup",
    "Ask the operator who downloaded a model in the gap, and which old weights the backup held.",
)
_STAYS = "Its data stays in the model until the silo is erased. Decide whether it must be."
STILL_IN_MODEL = Kind("Revoked or destroyed", "Silo revoked", _STAYS, is_open=True)
REVOKED = Kind(
    "Revoked or destroyed", "Silo revoked", "Ask the operator why, and whether data was at risk."
)
WITHDREW = Kind("Revoked or destroyed", "Silo withdrew", _STAYS)
ACCESS_REVOKED = Kind(
    "Revoked or destroyed",
    "Access revoked",
    "If it was lost or misused, check what was downloaded with it.",
)
DESTROYED = Kind(
    "Revoked or destroyed",
    "Model destroyed",
    "Have those who downloaded it delete their copies. The section Jobs names them.",
)
_TELL = "Tell those who had downloaded an earlier model. The section Erasures names them."
ERASED = Kind("Revoked or destroyed", "Erased", _TELL)
PERSONS_ERASED = Kind("Revoked or destroyed", "Persons erased", _TELL)
"""The daily business, which is only counted."""
