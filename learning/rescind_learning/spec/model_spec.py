"""A job file's `model` section. It names code and weights by digest, and holds neither."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from rescind_core.schema import Document, Hex32
from rescind_learning.spec.backbone import Backbone
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.fields import Count, Text, ValueErrorAt

HEADS = 4
"""The number of attention heads in each of the transformer's blocks."""

DEFAULT_WIDTH, DEFAULT_DEPTH = 64, 2
"""The transformer's size, if the job gives none."""


SCATTERING_PATHS = 81
"""The scattering transform's channels for one of an image's: 1 + 16 + 64, by order."""

Kind = Literal[
    "logistic",
    "linear",
    "additive",
    "mlp",
    "cnn",
    "scattering",
    "resnet18",
    "transformer",
    "pretrained",
    "plugin",
]


def scattering_grid(shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the height and width of the scattering transform's output for images of a shape."""
    height, width = (min(8, math.ceil(side / 4)) for side in shape[1:])
    return height, width


class Plugin(Document):
    name: Text = Field(max_length=100)
    """The name under which each silo's policy allows the plug-in."""
    sha256: Hex32
    """The SHA-256 of the plug-in's file, as `sha256sum` prints it."""
    own_loss: bool = False
    """Whether training uses the file's function `loss(outputs, label)`, for one example."""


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
    kind: Kind
    """The architecture. `additive` needs `data.features`. `cnn`, `scattering` and `resnet18` need
    `data.image`, `transformer` needs `data.sequence`, and `pretrained` needs `data.text` or
    `data.image`. `logistic` and `linear` are the same single layer.
    """
    pairs: tuple[tuple[Text, Text], ...] | None = Field(default=None, min_length=1, max_length=100)
    """Pairs of features whose joint effect is learnt too, such as `[[age, sex]]`. Only for
    `additive`.
    """
    hidden: tuple[Count, ...] | None = Field(default=None, min_length=1, max_length=32)
    """The widths of the hidden layers. Only for `mlp`. Default: `[32]`."""
    variant: Literal["strided", "pooled"] | None = None
    """Which of the two CNNs it is. `strided` is quicker and more accurate. Only for `cnn`.
    Default: `strided`; `pooled` with `pretrained`.
    """
    width: int | None = Field(default=None, ge=HEADS, le=4096, multiple_of=HEADS)
    """The number of units in each block. Only for `transformer`. Default: 64."""
    depth: int | None = Field(default=None, ge=1, le=48)
    """The number of blocks. Only for `transformer`. Default: 2."""
    name: Text | None = None
    """A text encoder or a timm image model: its name on the Hugging Face Hub, or its folder,
    relative to the job file's. Only for `kind: pretrained`, which requires it.
    """
    sha256: Hex32 | None = None
    """The digest of the model that `name` stands for. If it is set, any other is refused.
    Default: filled in when the model is read; `rescind plan` shows it.
    """
    lora: int | None = Field(default=None, ge=1, le=64)
    """Also train LoRA adapters of this rank. Only for `kind: pretrained`.
    Default: only a new last layer is trained.
    """
    backbone: Backbone | None = None
    """The architecture of the model that `name` stands for.
    Default: filled in when the model is read.
    """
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
    def is_linear(self) -> bool:
        return self.kind in ("logistic", "linear")

    @property
    def is_dense(self) -> bool:
        """Whether it has only linear layers and tanh, so that it can run without torch."""
        return self.is_linear or self.kind in ("additive", "mlp")

    @property
    def hidden_units(self) -> tuple[int, ...]:
        """The widths of the dense layers before the output."""
        if self.is_pooled_cnn:
            return (64,)
        return (self.hidden or (32,)) if self.kind == "mlp" else ()

    @property
    def is_pooled_cnn(self) -> bool:
        usual = "pooled" if self.pretrained else "strided"
        return self.kind == "cnn" and (self.variant or usual) == "pooled"

    @property
    def brought_weights(self) -> str | None:
        """The digest of the pretrained weights that the operator supplies, once they are read."""
        return self.pretrained.sha256 if self.pretrained else self.sha256

    @property
    def has_frozen_layers(self) -> bool:
        """Whether some of its weights may be untrained. Only the built module can tell which."""
        return bool(self.plugin or self.frozen or self.kind == "pretrained")

    def has_scaling(self, data: Data) -> bool:
        """Return whether it begins with a layer that centres and scales its inputs."""
        if self.kind in ("additive", "scattering", "pretrained"):
            return True
        learns = data.scaling == "learn" and bool(data.features)
        return learns and self.is_dense and not self.pretrained

    @property
    def has_initial_weights_file(self) -> bool:
        """Whether the initial weights come as a file. Otherwise the job's seed gives them."""
        return not (self.is_dense or self.kind in ("cnn", "scattering")) or bool(self.pretrained)

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        kinds = {
            "hidden": "mlp",
            "variant": "cnn",
            "width": "transformer",
            "depth": "transformer",
            "plugin": "plugin",
            "pairs": "additive",
            **dict.fromkeys(("name", "sha256", "lora", "backbone"), "pretrained"),
        }
        for key, kind in kinds.items():
            if getattr(self, key) and self.kind != kind:
                raise ValueErrorAt(
                    (key,), f"{key} is for kind: {kind} only; change kind, or remove {key}"
                )
        if self.kind == "plugin" and not self.plugin:
            raise ValueError(
                "kind: plugin names no file; add plugin: {name: NAME, sha256: DIGEST}, with the "
                "digest that sha256sum prints"
            )
        if self.kind == "pretrained" and not self.name:
            raise ValueError(
                "kind: pretrained names no model; add a name, such as "
                "sentence-transformers/all-MiniLM-L6-v2 or timm/resnet18.a1_in1k"
            )
        if self.kind in ("additive", "scattering", "pretrained") and (
            self.pretrained or self.frozen
        ):
            raise ValueError(f"kind: {self.kind} takes neither pretrained nor frozen; remove it")
        if self.frozen and not (self.pretrained or self.plugin):
            raise ValueErrorAt(
                ("frozen",), "frozen layers would stay random; add pretrained, or remove frozen"
            )
        return self
