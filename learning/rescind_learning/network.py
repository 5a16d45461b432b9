"""An architecture, with its weights as one flat vector in memory and as safetensors outside."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from rescind_learning import tensors

Weights = NDArray[np.float32]
_BATCH = 512


class Network:
    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.spans: dict[str, slice] = {}
        """Where each parameter lies in the vector."""
        self.layers: dict[str, range] = {}
        """Where each layer lies: its weight and its bias together."""
        self.size = 0
        for name, parameter in module.named_parameters():
            start, self.size = self.size, self.size + parameter.numel()
            self.spans[name] = slice(start, self.size)
            layer = name.rpartition(".")[0]
            first = self.layers[layer].start if layer in self.layers else start
            self.layers[layer] = range(first, self.size)
        self.shapes = {name: tuple(p.shape) for name, p in module.named_parameters()}

    def current(self) -> Weights:
        """Return the weights that the module holds."""
        return nn.utils.parameters_to_vector(self.module.parameters()).detach().numpy()

    def use(self, weights: Weights) -> None:
        nn.utils.vector_to_parameters(torch.tensor(weights), self.module.parameters())

    def logits(self, weights: Weights, inputs: NDArray[np.float32]) -> torch.Tensor:
        """Return finite logits whatever the input: an error would tell who was there."""
        self.use(weights)
        with torch.no_grad():
            parts = [self.module(part) for part in torch.split(torch.from_numpy(inputs), _BATCH)]
        return torch.cat(parts).nan_to_num()

    def serialise(self, weights: Weights) -> bytes:
        return tensors.serialise(weights, self.shapes)

    def parse(self, data: bytes) -> Weights:
        return tensors.parse(data, self.shapes)
