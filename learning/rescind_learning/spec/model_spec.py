"""A job file's `model` section. It names code and weights by digest, and holds neither."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rescind_core.schema import Document, Hex32
from rescind_learning.spec.fields import Count, Text

HEADS = 4
"""The number of attention heads in each of the transformer's blocks."""

DEFAULT_WIDTH, DEFAULT_DEPTH = 64, 2
"""The transformer's size, if the job gives none."""


class Plugin(Document):
    name: Text = Field(max_length=100)
    """The name under which each silo's policy allows the plug-in."""
    sha256: Hex32
    """The SHA-256 of the plug-in's file, as `sha256sum` prints it."""


class Pretrained(Document):
    file: Text
    """The path of the safetensors file, relative to the job file's folder."""
    sha256: Hex32 | None = None
    """The file's SHA-256. If it is set, a file with other contents is refused.
    Default: filled in when the file is read.
    """

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_path(cls, given: object) -> object:
        return {"file": given} if isinstance(given, str) else given


class Model(Document):
    kind: Literal["logistic", "mlp", "cnn", "resnet18", "transformer", "plugin"]
    """The architecture. `cnn` and `resnet18` need `data.image`, and `transformer` needs
    `data.sequence`. With `data.label.range`, `logistic` is linear regression.
    """
    hidden: tuple[Count, ...] | None = Field(default=None, min_length=1, max_length=32)
    """The widths of the hidden layers. Only for `mlp`. Default: `[32]`."""
    width: int | None = Field(default=None, ge=HEADS, le=4096, multiple_of=HEADS)
    """The number of units in each block. Only for `transformer`. Default: 64."""
    depth: int | None = Field(default=None, ge=1, le=48)
    """The number of blocks. Only for `transformer`. Default: 2."""
    plugin: Plugin | None = None
    """The Python file that builds your own model. Only for `kind: plugin`, which requires it."""
    pretrained: Pretrained | None = None
    """The weights that training starts from. `pretrained: FILE` is short for `pretrained: {file:
    FILE}`. Neither ε nor an erasure covers what they have already learnt.
    """
    frozen: tuple[Text, ...] | None = None
    """The names of the layers that training leaves unchanged. It needs `pretrained` or a
    plug-in.
    """

    @property
    def hidden_units(self) -> tuple[int, ...]:
        """The widths of the dense layers before the output, for logistic, mlp and cnn."""
        return {"logistic": (), "mlp": self.hidden or (32,), "cnn": (64,)}[self.kind]

    @property
    def has_initial_weights_file(self) -> bool:
        """Whether the initial weights come as a file. Otherwise the job's seed gives them."""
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
                raise ValueError(f"{key} is for kind: {kind} only; change kind, or remove {key}")
        if self.kind == "plugin" and not self.plugin:
            raise ValueError(
                "kind: plugin names no file; add plugin: {name: NAME, sha256: DIGEST}, with the "
                "digest that sha256sum prints"
            )
        if self.frozen and not (self.pretrained or self.plugin):
            raise ValueError("frozen layers would stay random; add pretrained, or remove frozen")
        return self
