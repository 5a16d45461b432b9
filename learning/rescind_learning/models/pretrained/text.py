"""A text encoder from transformers, and its tokeniser."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rescind_core.errors import InputError
from rescind_learning.models.pretrained.libraries import library
from rescind_learning.spec.backbone import TextBackbone

PADDING = -1
_ROWS_OF_LIKE_LENGTH = 16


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
            self._parsed = library("tokenizers", "text").Tokenizer.from_buffer(file)
            self._parsed.no_padding()
            self._parsed.enable_truncation(self._length)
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


class TextEncoder(nn.Module):
    def __init__(self, backbone: TextBackbone, length: int) -> None:
        super().__init__()
        transformers = library("transformers", "text")
        config = transformers.AutoConfig.for_model(backbone.architecture, **backbone.settings)
        if length > (most := config.max_position_embeddings - 2):
            raise InputError(
                f"The model reads at most {most} tokens.", "Lower data.text.length to that."
            )
        self.model = transformers.AutoModel.from_config(config)
        self.model.pooler = None
        self.width: int = config.hidden_size
        self._pooling, self._pad = backbone.pooling, config.pad_token_id or 0
        self._last_token = config.vocab_size - 1

    def take(self, tensors: Mapping[str, Tensor]) -> list[str]:
        """Load the tensors of a published model, and return the names of any that it lacks."""
        library("transformers", "text").logging.set_verbosity_error()
        library("transformers", "text").logging.disable_progress_bar()
        loaded, report = type(self.model).from_pretrained(
            None, config=self.model.config, state_dict=dict(tensors), output_loading_info=True
        )
        loaded.pooler = None
        self.model.load_state_dict(loaded.state_dict(), strict=False)
        return sorted(name for name in report["missing_keys"] if not name.startswith("pooler."))

    def adapts(self, name: str, layer: nn.Module) -> bool:
        """Return whether LoRA adapts a layer: attention's queries and values, as in its paper."""
        return name.rpartition(".")[2] in ("query", "value", "q_lin", "v_lin", "q", "v")

    def forward(self, tokens: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            return self._encoded(tokens)
        lengths = (tokens != PADDING).sum(dim=1).clamp(min=1)
        if torch.is_grad_enabled():  # Each layer must then see the whole batch in one call.
            return self._encoded(tokens[:, : int(lengths.max())])
        order = lengths.argsort()  # Most of the time would otherwise go on padding.
        parts = torch.split(order, _ROWS_OF_LIKE_LENGTH)
        encoded = [self._encoded(tokens[rows, : int(lengths[rows].max())]) for rows in parts]
        return torch.cat(encoded)[order.argsort()]

    def _encoded(self, tokens: Tensor) -> Tensor:
        present = tokens != PADDING
        numbers = torch.where(present, tokens.long().clamp(0, self._last_token), self._pad)
        states: Tensor = self.model(input_ids=numbers, attention_mask=present.long())[0]
        if self._pooling == "first":
            return states[:, 0]
        shares = present / present.sum(dim=1, keepdim=True).clamp(min=1)
        return (states * shares[:, :, None]).sum(dim=1)
