"""The documents of the status that are about a job's models."""

from typing import Literal

from pydantic import AwareDatetime

from rescind_core.quality import Estimate
from rescind_core.schema import Document
from rescind_ledger.wording import figure


class Quality(Document):
    label: str
    model: str
    """The weights that were measured."""
    figure: Estimate


class MainFigure(Document):
    """The one figure from the holdout that stands for a model in a list."""

    metric: str
    figure: Estimate

    def __str__(self) -> str:
        return f"{self.metric} {figure(self.figure)}"


class Version(Document):
    """A step in a model's lineage. Further rounds count as one, up to a model that was used."""

    time: AwareDatetime
    model: str
    made_by: str
    state: Literal["current", "held back", "replaced", "withdrawn"]
    quality: MainFigure | None
    """None if these weights were not measured."""


class Download(Document):
    time: AwareDatetime
    model: str
    by: str
