"""A text encoder from transformers."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from rescind_core.errors import InputError
from rescind_learning.models.pretrained.libraries import library
from rescind_learning.models.pretrained.tokeniser import PADDING
from rescind_learning.spec.backbone import TextBackbone

_LENGTHS_APART = 4


class TextEncoder(nn.Module):
    most_rows = 128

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
        """Return each text's vector. How far a row is padded depends on that row alone.

        If it depended on the others, weights that overflow at late positions would let one person's
        long text spoil all rows beside it, and so move a sum by more than the clip norm.
        """
        # With gradients, each layer must see the whole batch in one call.
        if torch.compiler.is_exporting() or torch.is_grad_enabled():
            return self._encoded(tokens)
        lengths = (tokens != PADDING).sum(dim=1) // _LENGTHS_APART * _LENGTHS_APART + _LENGTHS_APART
        vectors = tokens.new_empty(len(tokens), self.width)
        for length in set(lengths.tolist()):
            vectors[lengths == length] = self._encoded(tokens[lengths == length, :length])
        return vectors

    def _encoded(self, tokens: Tensor) -> Tensor:
        present = tokens != PADDING
        numbers = torch.where(present, tokens.long().clamp(0, self._last_token), self._pad)
        states: Tensor = self.model(input_ids=numbers, attention_mask=present.long())[0]
        if self._pooling == "first":
            return states[:, 0]
        shares = present / present.sum(dim=1, keepdim=True).clamp(min=1)
        return (states * shares[:, :, None]).sum(dim=1)
