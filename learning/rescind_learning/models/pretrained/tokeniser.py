"""A text encoder's tokeniser, as the first layer of the model."""

import base64
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rescind_learning.models.pretrained.libraries import library
from rescind_learning.spec.backbone import TextBackbone

PADDING = -1

_STEPS = {
    "BertNormalizer", "Lowercase", "NFC", "NFD", "NFKC", "NFKD", "Precompiled", "Replace", "Strip",
    "StripAccents", "BertPreTokenizer", "ByteLevel", "Metaspace", "Whitespace", "WhitespaceSplit",
    "BertProcessing", "RobertaProcessing", "TemplateProcessing",
}  # fmt: skip
_MOST_STEPS, _LONGEST_PIECE, _MOST_SPECIAL_TOKENS = 4, 256, 8


class Tokeniser(nn.Module):
    """Turns texts, as `TextInputs` gives them, into their tokens' numbers, and then `PADDING`."""

    file: Tensor

    def __init__(self, backbone: TextBackbone, length: int) -> None:
        super().__init__()
        self._length = length
        self._parsed: Any = None
        self.register_buffer("file", torch.zeros(backbone.tokeniser_bytes, dtype=torch.uint8))

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.numpy(force=True).astype(np.uint8)
        texts = [row.tobytes().rstrip(b"\0").decode(errors="ignore") for row in rows]
        tokens = np.full((len(texts), self._length), PADDING, np.float32)
        for row, text in zip(tokens, texts, strict=True):
            numbers = self._numbers(text)[: self._length]
            row[: len(numbers)] = numbers
        return torch.from_numpy(tokens).to(inputs.device)

    def parse(self) -> Any:
        """Return the tokeniser that `file` holds."""
        if self._parsed is None:
            file = self.file.numpy(force=True).tobytes()
            tokeniser = library("tokenizers", "text").Tokenizer.from_buffer(file)
            tokeniser.no_padding()
            tokeniser.enable_truncation(self._length)
            _require_bounded(json.loads(tokeniser.to_str()))  # As the library has understood it.
            self._parsed = tokeniser
        return self._parsed

    def _numbers(self, text: str) -> list[int]:
        """Return a text's tokens. An error would reveal the row, so one that fails has none."""
        if not self.file[0]:  # A silo tries the model before the job's weights have arrived.
            return []
        tokeniser = self.parse()
        try:
            return list(tokeniser.encode(text).ids)
        except (KeyboardInterrupt, SystemExit, MemoryError):
            raise
        except BaseException:  # The library's panics are no `Exception`.
            return []


def _require_bounded(described: dict[str, Any]) -> None:
    """Raise `ValueError` unless the tokeniser makes every text into something small.

    The coordinator supplies the file. One that blew up a chosen word until the agent ran out of
    memory would tell whether a silo's data has that word, at no charge.
    """
    for part in ("normalizer", "pre_tokenizer", "post_processor"):
        kinds = [step["type"] for step in _steps(described[part])]
        if not _STEPS.issuperset(kinds) or len(kinds) > min(_MOST_STEPS, len(set(kinds))):
            raise ValueError(f"its tokeniser has an unusual {part}: {', '.join(kinds[:9])}")
        if not all(map(_adds_little, _steps(described[part]))):
            raise ValueError(f"its tokeniser's {part} could make a text far longer")
    if max(map(len, _texts(described))) > _LONGEST_PIECE:
        raise ValueError("its tokeniser has a token that is too long")


def _steps(part: dict[str, Any] | None) -> list[dict[str, Any]]:
    if part and part["type"] == "Sequence":
        return next(steps for steps in part.values() if isinstance(steps, list))
    return [part] if part else []


def _adds_little(step: dict[str, Any]) -> bool:
    match step["type"]:
        case "Replace":
            return (step["pattern"], step["content"]) == ({"Regex": " {2,}"}, " ")
        case "Precompiled":  # A trie's length, the trie, and replacements that end in zero.
            table = base64.b64decode(step["precompiled_charsmap"])
            replacements = table[4 + int.from_bytes(table[:4], "little") // 4 * 4 :].split(b"\0")
            return max(map(len, replacements)) <= 64
        case "TemplateProcessing":
            parts = (
                one[key] for one in step["special_tokens"].values() for key in ("ids", "tokens")
            )
            return max(map(len, [step["single"], *parts])) <= _MOST_SPECIAL_TOKENS
    return True


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from value
        yield from _texts([part for key, part in value.items() if key != "precompiled_charsmap"])
    elif isinstance(value, list):
        for part in value:
            yield from _texts(part)
