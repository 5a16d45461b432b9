"""A job file's `model` section. It names code and weights by digest, and holds neither."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rescind_core.schema import Document, Hex32
from rescind_learning.spec.fields import Count, Text

HEADS = 4
"""Of each of the transformer's blocks."""


DEFAULT_WIDTH, DEFAULT_DEPTH = 64, 2
"""Of the transformer."""


class Plugin(Document):
    name: Text = Field(max_length=100)
    sha256: Hex32


class Pretrained(Document):
    file: Text
    """Where the operator has it, from the job file's folder."""
    sha256: Hex32 | None = None
    """Filled in when the file is read."""

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_path(cls, given: object) -> object:
        return {"file": given} if isinstance(given, str) else given


class Model(Document):
    kind: Literal["logistic", "mlp", "cnn", "resnet18", "transformer", "plugin"]
    hidden: tuple[Count, ...] | None = Field(default=None, min_length=1, max_length=32)
    width: int | None = Field(default=None, ge=HEADS, le=4096, multiple_of=HEADS)
    depth: int | None = Field(default=None, ge=1, le=48)
    plugin: Plugin | None = None
    pretrained: Pretrained | None = None
    frozen: tuple[Text, ...] | None = None

    @property
    def hidden_units(self) -> tuple[int, ...]:
        """The widths of the dense layers before the output, for logistic, mlp and cnn."""
        return {"logistic": (), "mlp": self.hidden or (32,), "cnn": (64,)}[self.kind]

    @property
    def has_start(self) -> bool:
        """Say whether its first weights come as a file. Otherwise the job's seed gives them."""
        return self.kind not in ("logistic", "mlp", "cnn") or self.pretrained is not None

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        kinds = {
            "hidden": "mlp",
            "width": "transformer",
            "depth": "transformer",
            "plugin": "plugin",
        }
        for key, kind in kinds.items():
            if getattr(self, key) and self.kind != kind:
                raise ValueError(f"{key} belongs to kind: {kind} only")
        if self.kind == "plugin" and not self.plugin:
            raise ValueError("add plugin: {name: NAME, sha256: DIGEST}, with the file's sha256sum")
        if self.frozen and not (self.pretrained or self.plugin):
            raise ValueError("frozen layers would stay random; give pretrained as well")
        return self
