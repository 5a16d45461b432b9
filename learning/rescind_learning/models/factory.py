"""From a job's `model` section to a network, and to its first weights."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from rescind_core.errors import InputError
from rescind_crypto.fixed_point import pieces_of
from rescind_crypto.hashing import bind
from rescind_crypto.randomness import Keystream
from rescind_learning.models import blanks, initial_weights, plugins
from rescind_learning.models.architectures import resnet, stacks, transformer
from rescind_learning.models.network import Network, Weights
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.model_spec import Model

FIRST_TOKEN = 2
"""The number of a vocabulary's first token. Padding is 0, and any unlisted token 1."""
_CLOSED = -1000.0


@dataclass(frozen=True, kw_only=True)
class ModelFiles:
    """The files that a job names by digest."""

    code: bytes | None = None
    start: bytes | None = None


NO_PARTS = ModelFiles()


class Ensemble(nn.ModuleDict):
    """The shards' models, with their answers averaged. A dropped one is all zero."""

    head: str

    def voters(self) -> list[nn.Module]:
        members = list(self.values())
        return [
            m for m in members if any(map(torch.any, m.get_submodule(self.head).parameters()))
        ] or members

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return average([member(inputs) for member in self.voters()])


def average(outputs: list[torch.Tensor]) -> torch.Tensor:
    """Average values for regression, and otherwise probabilities."""
    votes = torch.stack(outputs)
    if votes.shape[2] == 1:
        return votes.mean(dim=0)
    return votes.log_softmax(dim=2).logsumexp(dim=0) - math.log(len(outputs))


def build_network(
    model: Model, data: Data, shards: int = 1, parts: ModelFiles = NO_PARTS
) -> Network:
    members, heads = zip(*(_member(model, data, parts.code) for _ in range(shards)), strict=True)
    if parts.start:
        state = initial_weights.parse(parts.start)
        for member in members:
            initial_weights.load(member, state)
    if shards == 1:
        network = Network(members[0], heads)
    else:
        ensemble = Ensemble({f"shard{shard}": member for shard, member in enumerate(members)})
        ensemble.head = heads[0]
        network = Network(ensemble, [f"{name}.{ensemble.head}" for name in ensemble])
    if parts.start:
        network.origin = network.current()
    return network


def outline(model: Model, data: Data, shards: int = 1, parts: ModelFiles = NO_PARTS) -> Network:
    """Return a network for its shapes alone. For a built-in model, it costs no memory."""
    with nullcontext() if model.plugin else torch.device("meta"):
        return build_network(model, data, shards, ModelFiles(code=parts.code))


def make_start(model: Model, data: Data, code: bytes | None, pretrained: bytes | None) -> bytes:
    module, head = _member(model, data, code)
    if pretrained is not None:
        initial_weights.take_pretrained(
            module, head, blanks.with_blank_inputs(pretrained, module, data)
        )
    return initial_weights.serialise(module.state_dict())


def first_weights(network: Network, seed: bytes, shard: int = 0) -> Weights:
    """Draw as torch does, within ±1/√fan-in, but so that every party gets the same bits."""
    if network.origin is not None:
        return network.origin.copy()
    weights = np.zeros(network.size, np.float32)
    if len(network.layers) == 1:  # With no symmetry to break, a random start would only add noise.
        return weights
    stream = Keystream(bind("first weights", seed, str(shard).encode()))
    for layer, span in network.layers.items():
        bound = np.float32(1 / math.sqrt(math.prod(network.shapes[f"{layer}.weight"][1:])))
        for piece in pieces_of(weights[span.start : span.stop]):
            draws = (stream.words(len(piece)).view(np.int32) >> 8).astype(np.float32)
            piece[:] = draws * (bound / 2**23)
    return weights


def starting_weights(
    model: Model, data: Data, parts: ModelFiles, seed: bytes, shard: int
) -> Weights:
    """Return what a shard's training, and any retraining, begins with."""
    make = build_network if model.has_start else outline
    return first_weights(make(model, data, parts=parts), seed, shard)


def close_outputs(
    network: Network, weights: Weights, classes: Sequence[int], *, bias: float = _CLOSED
) -> Weights:
    """Wipe the last layer's rows for these classes, so that no input can make them win.

    Softmax's gradients sum to zero over the classes, so a wiped row is about minus the sum of the
    others. Those are therefore re-centred, which changes no probability. With a `bias` of zero all
    of this is linear, so running totals that are closed still add up to the closed model.
    """
    closed = weights.copy()
    if not classes:
        return closed
    heads = [
        (closed[network.spans[f"{head}.weight"]], closed[network.spans[f"{head}.bias"]])
        for head in network.heads
    ]
    # A dropped shard is all zero, and a bias would give it a vote.
    for matrix, biases in [head for head in heads if any(map(np.any, head))] or heads:
        remaining = sorted(set(range(len(biases))) - set(classes))
        for rows, wiped in ((matrix.reshape(len(biases), -1), 0.0), (biases, bias)):
            rows[list(classes)] = wiped
            if remaining:
                rows[remaining] = _centred(rows[remaining])
    return closed


def _centred(rows: Weights) -> Weights:
    """Subtract the mean row. Every party gets the same bits, and a second time changes none.

    For that, rows are added one by one, and the last takes up what rounding leaves of their sum.
    """
    zero = np.zeros_like(rows[0])
    centred: Weights = rows - sum(rows, zero) / np.float32(len(rows))
    centred[-1] = zero - sum(centred[:-1], zero)
    return centred


def _member(model: Model, data: Data, code: bytes | None) -> tuple[nn.Module, str]:
    """Return one shard's module, and the name of its head."""
    module = plugins.build(model.plugin, code, data) if model.plugin else _built_in(model, data)
    initial_weights.freeze(module, model.frozen or ())
    if model.plugin:
        return module, plugins.find_head(model.plugin, module, data)
    if "output" in (model.frozen or ()):
        raise InputError(
            "The layer 'output' cannot be frozen: erasing a class has to change it.",
            "Take it out of model.frozen.",
        )
    return module, "output"


def _built_in(model: Model, data: Data) -> nn.Module:
    if data.sequence:
        return transformer.Transformer(
            tokens=FIRST_TOKEN + len(data.sequence.vocabulary),
            length=data.sequence.length,
            outputs=data.outputs,
            width=model.width or transformer.DEFAULT_WIDTH,
            depth=model.depth or transformer.DEFAULT_DEPTH,
        )
    if model.kind == "resnet18":
        return resnet.resnet18(data.input_shape[0], data.outputs)
    return stacks.stack(model, data)
