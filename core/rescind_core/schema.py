"""The base of every document that is parsed, stored or signed."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Hex32 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
"""A SHA-256 digest or an Ed25519 public key."""


class Document(BaseModel):
    """An immutable model that refuses unknown keys, and NaN, which would slip past comparisons."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,  # A command builds only the validators that it uses.
    )
