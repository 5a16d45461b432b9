"""Reading a pretrained model from the Hugging Face Hub or a folder. Only the operator does this.

It takes safetensors and JSON, and never a pickle or code. The silos get the result through the
coordinator, so they need no internet.
"""

import json
from pathlib import Path
from typing import Any, get_args

import torch
from pydantic import ValidationError

from rescind_core.errors import InputError, ProtocolError
from rescind_core.file_errors import explained
from rescind_learning.models import initial_weights
from rescind_learning.models.pretrained.libraries import Extra, library
from rescind_learning.spec.backbone import (
    Backbone,
    ImageBackbone,
    TextArchitecture,
    TextBackbone,
    TextSetting,
)
from rescind_learning.spec.data_spec import Data

TOKENISER = "tokenizer.json"
_WEIGHTS, _CONFIG, _POOLING = "model.safetensors", "config.json", "1_Pooling/config.json"
_DESCRIPTION = "backbone.json"


def download(name: str, beside: Path, data: Data) -> tuple[Backbone, bytes]:
    """Return the model's architecture, and one safetensors file with all that defines it."""
    folder = beside / Path(name).expanduser()
    if not folder.is_dir():
        if name.startswith((".", "/", "~")):
            raise InputError(
                f"There is no folder {folder.absolute()}.",
                "Correct model.name. A folder's path is relative to the job file's.",
            )
        folder = _from_the_hub(name, data)
    config = _json(name, folder, _CONFIG)
    files = (
        {TOKENISER: _read(name, folder, TOKENISER)} if data.text and "model_type" in config else {}
    )
    try:
        backbone = (
            _text(name, folder, config, len(files.get(TOKENISER, b"")))
            if data.text
            else _images(name, config)
        )
    except (KeyError, TypeError, ValidationError) as error:
        raise _unusable(name, f"its {_CONFIG} is not as expected: {error}") from None
    try:
        tensors = initial_weights.parse(_read(name, folder, _WEIGHTS))
    except ProtocolError:
        raise _unusable(name, f"its {_WEIGHTS} is damaged") from None
    files[_DESCRIPTION] = backbone.model_dump_json().encode()  # So that the digest covers it.
    for file, content in files.items():
        tensors[file] = torch.frombuffer(bytearray(content), dtype=torch.uint8)
    return backbone, initial_weights.serialise(tensors)


def _from_the_hub(name: str, data: Data) -> Path:
    extra: Extra = "text" if data.text else "vision"
    hub = library("huggingface_hub", extra)
    library("huggingface_hub.utils", extra).disable_progress_bars()
    try:
        return Path(
            hub.snapshot_download(name, allow_patterns=[_WEIGHTS, _CONFIG, _POOLING, TOKENISER])
        )
    except Exception as error:  # The library's errors have no common base.
        raise InputError(
            f"model.name {name!r} is no folder, and cannot be fetched from the Hugging Face Hub: "
            f"{str(error).strip().splitlines()[0]}",
            "Correct the name. Without internet, copy the model's folder here, and name that.",
        ) from None


def _text(name: str, folder: Path, config: dict[str, Any], tokeniser_bytes: int) -> TextBackbone:
    if config.get("model_type") not in get_args(TextArchitecture):
        raise _unusable(name, "it is not one of those text encoders")
    plain = config.get("position_embedding_type", "absolute") == "absolute"
    if not plain or config.get("is_decoder") or config.get("auto_map"):
        raise _unusable(name, "it is a variant with settings or code of its own")
    pooling = _json(name, folder, _POOLING) if (folder / _POOLING).exists() else {}
    return TextBackbone(
        architecture=config["model_type"],
        settings={key: config[key] for key in get_args(TextSetting) if config.get(key) is not None},
        pooling="first" if pooling.get("pooling_mode_cls_token") else "mean",
        tokeniser_bytes=tokeniser_bytes,
    )


def _images(name: str, config: dict[str, Any]) -> ImageBackbone:
    if "pretrained_cfg" not in config:
        raise _unusable(name, "it is not a timm model")
    if config.get("model_args"):
        raise _unusable(name, "it is a variant with settings of its own")
    own = config["pretrained_cfg"]
    return ImageBackbone(
        architecture=config["architecture"],
        pooling=config.get("global_pool") or None,
        shape=own["input_size"],
        crop=own.get("crop_pct", 1),
        keeps_proportions=own.get("crop_mode") != "squash",
        interpolation="bilinear" if own.get("interpolation") == "bilinear" else "bicubic",
        mean=own["mean"],
        deviation=own["std"],
    )


def _read(name: str, folder: Path, file: str) -> bytes:
    if not (folder / file).is_file():
        raise _unusable(name, f"it has no {file}")
    with explained(folder / file):
        return (folder / file).read_bytes()


def _json(name: str, folder: Path, file: str) -> dict[str, Any]:
    try:
        return dict(json.loads(_read(name, folder, file)))
    except (TypeError, ValueError):
        raise _unusable(name, f"its {file} is damaged") from None


def _unusable(name: str, why: str) -> InputError:
    return InputError(
        f"The model {name!r} cannot be used: {why}.",
        f"For data.text, name an encoder of the type {', '.join(get_args(TextArchitecture))}, with "
        f"a {TOKENISER}. For data.image, name a timm model. Its weights must be in one {_WEIGHTS}: "
        "pickles are never opened, and a model's own code is never run.",
    )
