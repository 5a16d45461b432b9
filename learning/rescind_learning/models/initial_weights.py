"""A job's initial weights: one safetensors file with every weight and buffer.

The coordinator makes it from the architecture's own initialisation and any pretrained weights, and
the job names its digest, in the field `start`. A silo fetches it once, so frozen layers never
travel again.
"""

from collections.abc import Mapping, Sequence

import safetensors
import safetensors.torch
import torch
from torch import nn

from rescind_core.errors import InputError, ProtocolError
from rescind_learning.models.scaling.fitting import OUTPUT_LAYER

State = Mapping[str, torch.Tensor]


def serialise(state: State) -> bytes:
    return safetensors.torch.save(
        {name: t.detach().cpu().clone().contiguous() for name, t in state.items()}
    )


def parse(data: bytes) -> dict[str, torch.Tensor]:
    try:
        return safetensors.torch.load(data)
    except (safetensors.SafetensorError, KeyError):
        raise ProtocolError("the weights are not safetensors") from None


def load(module: nn.Module, state: State) -> None:
    """Load weights that have exactly the module's names, shapes and types."""
    if _described(state) != _described(module.state_dict()):
        raise ProtocolError("the initial weights do not fit the model")
    module.load_state_dict(state)


def frozen_part(module: nn.Module, start: bytes) -> bytes | None:
    """Return the frozen layers and buffers of the initial weights, or None if there are none."""
    state = parse(start)
    fixed = {name: state[name] for name in _fixed(module)}
    return serialise(fixed) if fixed else None


def load_frozen(members: Sequence[nn.Module], frozen: bytes | None) -> None:
    state = parse(frozen) if frozen else {}
    for module in members:
        if _described(state) != _described(_fixed(module)):
            raise ProtocolError("the frozen layers do not fit the model")
        module.load_state_dict(state, strict=False)


def freeze(module: nn.Module, names: Sequence[str]) -> None:
    layers = dict(module.named_modules(remove_duplicate=False))
    for name in names:
        if name not in layers:
            known = (layer for layer, child in module.named_children() if child.state_dict())
            raise InputError(
                f"model.frozen names {name!r}, which is no layer of the model.",
                f"Choose from {', '.join(known)}, or name a layer inside one, after a dot.",
            )
        layers[name].requires_grad_(False)


def take_pretrained(module: nn.Module, head: str, pretrained: bytes) -> None:
    """Copy every tensor from the file. Only the head may be absent, or have another shape."""
    try:
        found = parse(pretrained)
    except ProtocolError:
        raise InputError(
            "model.pretrained is not a safetensors file.",
            "Write it with safetensors.torch.save_model(module, FILE). Pickles are never opened.",
        ) from None
    state = dict(module.state_dict())
    if f"{OUTPUT_LAYER}.gain" in found:
        raise InputError(
            "model.pretrained has a learnt scaling, without which its weights mean nothing.",
            "Train that model with data.scaling: declared, or start from no weights.",
        )
    layers = {_layer(name) for name in state}
    if extra := sorted(name for name in found.keys() - state.keys() if _layer(name) in layers):
        raise _misfit(f"has {extra[0]!r}, so the layer {_layer(extra[0])!r} was of another kind")
    fitting = {name for name in state if name in found and found[name].shape == state[name].shape}
    new_head = any(_layer(name) == head for name in state.keys() - fitting)
    taken = [name for name in state if not (new_head and _layer(name) == head)]
    if not taken:
        raise _misfit(f"has no {head!r} of the model's shape")
    for name in taken:
        if name in fitting:
            state[name].copy_(found[name])
        elif name in found:
            shapes = f"{list(found[name].shape)}, not {list(state[name].shape)}"
            raise _misfit(f"has {name!r} in the shape {shapes}")
        elif not any(state[name].is_set_to(state[other]) for other in fitting):  # Tied weights.
            raise _misfit(f"lacks {name!r}")
    if broken := [name for name, p in module.named_parameters() if not p.isfinite().all()]:
        raise _misfit(f"has values in {broken[0]!r} that are not finite")


def _misfit(what: str) -> InputError:
    return InputError(
        f"model.pretrained does not fit the model: it {what}.",
        "Give model.pretrained weights of the same architecture, or bring theirs as model.plugin.",
    )


def _layer(name: str) -> str:
    return name.rpartition(".")[0]


def _described(state: State) -> dict[str, tuple[torch.dtype, torch.Size]]:
    return {name: (tensor.dtype, tensor.shape) for name, tensor in state.items()}


def _fixed(module: nn.Module) -> State:
    return {name: t for name, t in module.state_dict(keep_vars=True).items() if not t.requires_grad}
