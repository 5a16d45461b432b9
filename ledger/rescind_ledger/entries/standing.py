"""A standing approval: the terms on which a silo's agent approves jobs with nobody there."""

from typing import Literal

from pydantic import Field

from rescind_core.schema import Document, Hex32


class StandingApproval(Document):
    """It replaces any earlier one for its dataset."""

    kind: Literal["standing-approval"] = "standing-approval"
    dataset: str
    like: Hex32
    """The digest of the job that the administrator reviewed. Only its variants are covered."""
    roster: dict[str, Hex32]
    """Each silo's identity key."""
    threshold: int
    """The lowest that a job may have."""
    epsilon: float = Field(gt=0, le=1000)
    """The most that the ε of the dataset's jobs with `standing` add up to, earlier ones too."""
    delta: float = Field(gt=0, le=0.01)
    """The highest that a job may have."""


class StandingEnded(Document):
    kind: Literal["end-standing-approval"] = "end-standing-approval"
    dataset: str
