"""The files of a model's folder, and their signature. docs/reference/records.md has the format."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError, ValidationInfo, field_validator

from rescind_core.archive import read_zipped_folder
from rescind_core.errors import InputError, ProtocolError, RescindError
from rescind_core.quality import Decision
from rescind_core.schema import Document, Hex32
from rescind_crypto.hashing import content_digest
from rescind_crypto.identity import Identity, PublicIdentity
from rescind_learning.bundle.curves import plot_curves
from rescind_learning.formats import format2
from rescind_learning.models.outline import outline
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.job_file import Spec
from rescind_learning.spec.model_spec import Model

WEIGHTS = "weights.safetensors"
FROZEN = "frozen.safetensors"
ENCODING = "encoding.json"
LINEAGE = "lineage.json"
CARD = "MODEL_CARD.md"
CURVES = "curves.svg"
SIGNATURE = "signature.json"
FILES = (WEIGHTS, FROZEN, ENCODING, LINEAGE, CARD, CURVES, SIGNATURE)


class Encoding(Document):
    format: Literal[1, 2, 3] = 1
    """Format 1 has no signature. Before format 3, no input marks a blank cell."""
    job: str
    data: Data
    model: Model
    shards: int | None = Field(default=None, ge=2, le=64)
    weights: Hex32
    decision: Decision | None = None
    """For two classes, from format 3 on."""

    @field_validator("data")
    @classmethod
    def _read_in_its_format(cls, data: Data, info: ValidationInfo) -> Data:
        return format2.data_as_stored(data, info.data.get("format", 3))

    @field_validator("model")
    @classmethod
    def _read_its_model_in_its_format(cls, model: Model, info: ValidationInfo) -> Model:
        return format2.model_as_stored(model, info.data.get("format", 3))


class _Signature(Document):
    key: Hex32
    files: dict[str, Hex32]
    signature: str = Field(pattern=r"^[0-9a-f]{128}$")


@dataclass(frozen=True)
class Contents:
    encoding: Encoding
    files: Mapping[str, bytes]
    signer: str | None
    """The fingerprint of the coordinator that signed it."""
    origin: Path | str
    """Where the files came from, for messages."""


def encoding_of(spec: Spec, weights: bytes, shards: int, decision: Decision | None) -> Encoding:
    return Encoding(
        format=3,
        job=spec.name,
        data=spec.data,
        model=spec.model,
        shards=shards if shards > 1 else None,
        weights=content_digest(weights),
        decision=decision,
    )


def bundle_files(
    spec: Spec,
    weights: bytes,
    *,
    frozen: bytes | None,
    shards: int,
    lineage: Sequence[Mapping[str, object]],
    card: bytes,
    signer: Identity,
    decision: Decision | None = None,
) -> dict[str, bytes]:
    encoding = encoding_of(spec, weights, shards, decision)
    files = {
        WEIGHTS: weights,
        **({FROZEN: frozen} if frozen else {}),
        ENCODING: encoding.model_dump_json(indent=2, exclude_none=True).encode(),
        LINEAGE: json.dumps(lineage, indent=2).encode(),
        CARD: card,
    }
    if spec.model.kind == "additive":
        vector = outline(spec.model, spec.data, shards).parse(weights)
        files[CURVES] = plot_curves(
            spec.model, spec.data, vector, decision.slope if decision else 1
        )
    digests = {name: content_digest(data) for name, data in files.items()}
    signature = signer.sign("model", *_signed(digests)).hex()
    signed = _Signature(key=signer.public.key, files=digests, signature=signature)
    return files | {SIGNATURE: signed.model_dump_json(indent=2).encode()}


def read_model(path: Path, *, signer: str | None = None, allow_unsigned: bool = False) -> Contents:
    """Read a model's folder or its ZIP file, and check it as `check_files` does."""
    files: dict[str, bytes] = {}
    if path.is_file():
        files = read_zipped_folder(
            path,
            what="model",
            markers=(ENCODING, WEIGHTS),
            remedy="Name the model's folder, or its ZIP file as it was downloaded.",
            only=FILES,
        )
    else:
        for name in FILES:
            with suppress(FileNotFoundError, NotADirectoryError):
                files[name] = (path / name).read_bytes()
    return check_files(files, origin=path, signer=signer, allow_unsigned=allow_unsigned)


def paths_of(model: Path) -> list[Path]:
    """Return every path that `read_model` may read, so that no output overwrites one."""
    return [model] if model.is_file() else [model / name for name in FILES]


def check_files(
    files: Mapping[str, bytes],
    *,
    origin: Path | str,
    signer: str | None = None,
    allow_unsigned: bool = False,
) -> Contents:
    """Check a model's files against their signature. Names outside `FILES` are left out.

    Messages speak of "the model in `origin`". If `signer` is given, it must be the signing key's
    fingerprint. A model of format 1 has no signature, and anyone can make a changed model look like
    one, so it needs `allow_unsigned`.
    """
    files = {name: files[name] for name in FILES if name in files}
    if absent := [name for name in (ENCODING, WEIGHTS) if name not in files]:
        raise InputError(
            f"{origin} holds no model: it has no {absent[0]}.",
            f"Name the folder that has {WEIGHTS} in it, or its ZIP file: model/, after a "
            "simulation.",
        )
    try:
        encoding = Encoding.model_validate_json(files[ENCODING])
        if content_digest(files[WEIGHTS]) != encoding.weights:
            raise ProtocolError("the weights do not match their digest")
        found = _signer(files) if encoding.format > 1 or SIGNATURE in files else None
    except ValidationError:
        raise damaged(origin, "a file cannot be parsed") from None
    except ProtocolError as error:
        raise damaged(origin, str(error)) from None
    if signer is not None and signer.strip().lower() != found:
        raise RescindError(
            f"The model in {origin} is signed by {found or 'nobody'}, and not by {signer}.",
            "Do not use it. Get it again with `rescind operator download`, or correct --signer.",
        )
    if found is None and not allow_unsigned:
        raise InputError(
            f"The model in {origin} is not signed, so nothing shows that it is unchanged.",
            "Get it again with `rescind operator download`. If you know it to be an untouched "
            "folder of format 1, pass --allow-unsigned; in Python, allow_unsigned=True.",
        )
    return Contents(encoding, files, found, origin)


def damaged(origin: Path | str, how: str) -> InputError:
    return InputError(
        f"The model in {origin} is damaged, or comes from a later version of Rescind: {how}.",
        "Copy the whole folder or ZIP file again, and change no file in it. Or upgrade Rescind.",
    )


def _signer(files: Mapping[str, bytes]) -> str:
    if SIGNATURE not in files:
        raise ProtocolError(f"{SIGNATURE} is missing")
    signed = _Signature.model_validate_json(files[SIGNATURE])
    identity = PublicIdentity(signed.key)
    identity.verify(bytes.fromhex(signed.signature), "model", *_signed(signed.files))
    for name in sorted({*files, *signed.files} - {SIGNATURE}):
        if name not in files or content_digest(files[name]) != signed.files.get(name):
            raise ProtocolError(f"{name} is not as it was signed")
    return identity.fingerprint


def _signed(digests: Mapping[str, str]) -> list[bytes]:
    return [part.encode() for entry in sorted(digests.items()) for part in entry]
