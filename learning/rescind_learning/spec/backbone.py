"""The architecture of a pretrained model, as a job describes it to the silos.

A library builds the model from this at each silo. Some of the libraries' own settings make them
fetch and run code, so a job can hold only the names and numbers that are listed here.
"""

import json
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StrictBool, StrictFloat, StrictInt

from rescind_core.schema import Document

TextArchitecture = Literal[
    "bert", "camembert", "distilbert", "electra", "mpnet", "roberta", "xlm-roberta"
]
TextSetting = Literal[
    "activation", "dim", "embedding_size", "hidden_act", "hidden_dim", "hidden_size",
    "intermediate_size", "layer_norm_eps", "max_position_embeddings", "n_heads", "n_layers",
    "num_attention_heads", "num_hidden_layers", "pad_token_id", "relative_attention_num_buckets",
    "sinusoidal_pos_embds", "type_vocab_size", "vocab_size",
]  # fmt: skip
_Word = Annotated[str, Field(pattern=r"^[a-z0-9_]{1,100}$")]
_Channels = tuple[float, ...]


def _typed(value: object) -> object:
    """Read a number or a truth value from text, which is how a job file gives every value."""
    if isinstance(value, str) and len(value) <= 100:
        with suppress(ValueError):
            return json.loads(value)
    return value


_Setting = Annotated[StrictBool | StrictInt | StrictFloat | _Word, BeforeValidator(_typed)]


class TextBackbone(Document):
    architecture: TextArchitecture
    settings: dict[TextSetting, _Setting]
    pooling: Literal["mean", "first"]
    """How the tokens' vectors become the text's."""
    tokeniser_bytes: int = Field(ge=1, le=2**26)


class ImageBackbone(Document):
    architecture: _Word
    """Its name in timm."""
    pooling: _Word | None = None
    shape: tuple[
        Literal[1, 3], Annotated[int, Field(ge=1, le=2048)], Annotated[int, Field(ge=1, le=2048)]
    ]
    """The shape of the images that it takes."""
    crop: float = Field(ge=0.1, le=2)
    """The fraction of an image's shorter side that it is shown."""
    keeps_proportions: bool
    interpolation: Literal["bicubic", "bilinear"]
    mean: _Channels
    deviation: _Channels


Backbone = TextBackbone | ImageBackbone
