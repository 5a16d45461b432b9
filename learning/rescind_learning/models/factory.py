"""Building a network, and its initial weights, from a job's `model` section."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import nn

from rescind_core.errors import InputError
from rescind_learning.labels import label_kind
from rescind_learning.labels.base import LabelKind
from rescind_learning.models import blanks, initial_weights, plugin_modules
from rescind_learning.models.architectures import resnet, stacks, transformer
from rescind_learning.models.layout import NO_FILES, ModelFiles
from rescind_learning.models.network import Losses, Network
from rescind_learning.models.pretrained import building
from rescind_learning.spec.data_spec import FIRST_TOKEN, Data
from rescind_learning.spec.model_spec import DEFAULT_DEPTH, DEFAULT_WIDTH, Model


class Ensemble(nn.ModuleDict):
    """The shards' models, with their outputs averaged. A dropped shard is all zero, and ignored."""

    head: str
    label: LabelKind

    def voters(self) -> list[nn.Module]:
        members = list(self.values())
        return [
            m for m in members if any(map(torch.any, m.get_submodule(self.head).parameters()))
        ] or members

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.label.average(torch.stack([member(inputs) for member in self.voters()]), torch)


def build_network(
    model: Model, data: Data, shards: int = 1, files: ModelFiles = NO_FILES
) -> Network:
    members, heads = zip(*(_member(model, data, files.code) for _ in range(shards)), strict=True)
    if files.start:
        state = initial_weights.parse(files.start)
        for member in members:
            initial_weights.load(member, state)
    own_losses = plugin_modules.own_losses(model.plugin, files.code) if model.plugin else None
    return joined(members, heads[0], label_kind(data), own_losses)


def joined(
    members: Sequence[nn.Module], head: str, label: LabelKind, own_losses: Losses | None
) -> Network:
    """Return the network of one module, or of the ensemble of several shards'."""
    if len(members) == 1:
        return Network(members[0], label, [head], own_losses)
    ensemble = Ensemble({f"shard{shard}": member for shard, member in enumerate(members)})
    ensemble.head, ensemble.label = head, label
    return Network(ensemble, label, [f"{name}.{head}" for name in ensemble], own_losses)


def empty_network(model: Model, data: Data, shards: int, code: bytes | None) -> Network:
    """Return a network for its structure alone. For a built-in model, it takes no memory."""
    with nullcontext() if model.plugin else torch.device("meta"):
        return build_network(model, data, shards, ModelFiles(code=code))


def make_initial_weights(
    model: Model, data: Data, code: bytes | None, pretrained: bytes | None
) -> bytes:
    """Return the file of a job's initial weights: a fresh module's, with any pretrained ones."""
    if pretrained is not None and model.name:
        building.require_room(model, data, pretrained)
    module, head = _member(model, data, code)
    if pretrained is not None and model.name:
        building.take_weights(module, model, data, pretrained)
    elif pretrained is not None:
        initial_weights.take_pretrained(
            module, head, blanks.with_blank_inputs(pretrained, module, data)
        )
    return initial_weights.serialise(module.state_dict())


def _member(model: Model, data: Data, code: bytes | None) -> tuple[nn.Module, str]:
    """Return one shard's module, and the name of its head."""
    module = (
        plugin_modules.build(model.plugin, code, data) if model.plugin else _built_in(model, data)
    )
    initial_weights.freeze(module, model.frozen or ())
    if model.plugin:
        return module, plugin_modules.find_head(model.plugin, module, data)
    if "output" in (model.frozen or ()):
        raise InputError(
            "The layer 'output' cannot be frozen: erasing a class has to change it.",
            "Take it out of model.frozen.",
        )
    return module, "output"


def _built_in(model: Model, data: Data) -> nn.Module:
    if model.kind == "pretrained":
        return building.build(model, data)
    if data.sequence:
        return transformer.Transformer(
            tokens=FIRST_TOKEN + len(data.sequence.vocabulary),
            length=data.sequence.length,
            outputs=label_kind(data).outputs,
            width=model.width or DEFAULT_WIDTH,
            depth=model.depth or DEFAULT_DEPTH,
        )
    if model.kind == "resnet18":
        return resnet.resnet18(data.input_shape[0], label_kind(data).outputs)
    return stacks.stack(model, data)
