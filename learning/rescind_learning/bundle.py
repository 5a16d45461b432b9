"""A model as a folder that works with no federation: weights, encoding and lineage."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationError

from rescind_crypto.errors import InputError, ProtocolError
from rescind_crypto.hashing import content_digest
from rescind_crypto.schema import Document, Hex32
from rescind_learning.encoding import Encoder, read_source
from rescind_learning.models import build_network
from rescind_learning.network import Network, Weights
from rescind_learning.spec import Data, Model, Spec

WEIGHTS = "weights.safetensors"
ENCODING = "encoding.json"
LINEAGE = "lineage.json"
FILES = (WEIGHTS, ENCODING, LINEAGE)


class _Encoding(Document):
    format: Literal[1] = 1
    job: str
    data: Data
    model: Model
    shards: int | None = Field(default=None, ge=2, le=64)
    weights: Hex32


def bundle_files(
    spec: Spec, weights: bytes, lineage: Sequence[Mapping[str, object]], *, shards: int = 1
) -> dict[str, bytes]:
    encoding = _Encoding(
        job=spec.name,
        data=spec.data,
        model=spec.model,
        shards=shards if shards > 1 else None,
        weights=content_digest(weights),
    )
    return {
        WEIGHTS: weights,
        ENCODING: encoding.model_dump_json(indent=2, exclude_none=True).encode(),
        LINEAGE: json.dumps(lineage, indent=2).encode(),
    }


@dataclass(frozen=True)
class Bundle:
    data: Data
    network: Network
    weights: Weights

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            description, weights = ((folder / name).read_bytes() for name in (ENCODING, WEIGHTS))
        except OSError as error:
            raise InputError(
                f"{folder} holds no model: cannot read {error.filename} ({error.strerror}).",
                f"Name the folder that has {WEIGHTS} in it: model/, after a simulation.",
            ) from None
        try:
            encoding = _Encoding.model_validate_json(description)
            if content_digest(weights) != encoding.weights:
                raise ProtocolError("the weights do not match their digest")
            network = build_network(encoding.model, encoding.data, encoding.shards or 1)
            return cls(encoding.data, network, network.parse(weights))
        except (ValidationError, ProtocolError):
            raise InputError(
                f"The model in {folder} is damaged, or comes from a later version of Rescind.",
                "Copy the whole folder again, or upgrade Rescind.",
            ) from None

    def probabilities(self, inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        return self.network.logits(self.weights, inputs).double().softmax(dim=1).numpy()

    def mark(self, file: Path) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Return each row's label in a labelled file, and whether the model gets it right."""
        encoder = Encoder(read_source(file, self.data, [self.data.label_column]), self.data)
        labels = encoder.labels()
        return labels, self.probabilities(encoder.inputs()).argmax(axis=1) == labels
