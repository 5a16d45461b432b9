"""Building a torch module from a plug-in's code, and finding its output layer."""

import functools
import sys
import types
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from rescind_core.errors import InputError
from rescind_crypto.hashing import content_digest
from rescind_learning.labels import label_kind
from rescind_learning.models.network import Losses
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.model_spec import Plugin

_HOLDER = "output_offset"


def build(plugin: Plugin, code: bytes | None, data: Data, *, afresh: bool = False) -> nn.Module:
    """Check the code against the plug-in's digest, run it, and return the module that it builds.

    `afresh` imports the code again, as a new process would.
    """
    if code is None or content_digest(code) != plugin.sha256:
        raise InputError(
            f"The plug-in {plugin.name!r} is not installed.",
            "Name its file with --plugin FILE.py, or at a silo with "
            "`rescind silo policy --allow-plugin NAME=FILE.py`.",
        )
    with blamed(plugin):
        imported = _import(plugin, code) if afresh else _import_once(plugin, code)
        module = imported.build(data.input_shape, label_kind(data).outputs)
        if not isinstance(module, nn.Module):
            raise TypeError(f"build returned a {type(module).__name__}")
    for layer in module.modules():
        # In-place layers would overwrite outputs that clipping needs. The result is the same.
        if getattr(layer, "inplace", False) is True:
            layer.inplace = False  # type: ignore[assignment]
    return module.eval()


def own_losses(plugin: Plugin, code: bytes | None) -> Losses | None:
    """Return the plug-in's `loss` for a batch, if the job asks for it. Call `build` first.

    The function sees one example at a time, so it cannot mix them.
    """
    if not plugin.own_loss:
        return None
    with blamed(plugin):
        loss = _import_once(plugin, code).loss
    return lambda outputs, labels: torch.vmap(loss)(outputs, labels).reshape(len(outputs))


def find_head(plugin: Plugin, module: nn.Module, data: Data) -> str:
    """Return the name of the linear output layer, in which an erased class can be closed.

    A module that does not end in one gets a layer that adds an offset to its outputs.
    """
    given: dict[str, torch.Tensor] = {}
    uses = Counter(id(p) for _, p in module.named_parameters(remove_duplicate=False))
    hooks = [
        layer.register_forward_hook(lambda _, __, output, name=name: given.update({name: output}))
        for name, layer in module.named_modules()
        if type(layer) is nn.Linear and layer.bias is not None
        if all(p.requires_grad and uses[id(p)] == 1 for p in (layer.weight, layer.bias))
    ]
    with blamed(plugin), torch.no_grad():
        logits = module(torch.zeros(2, *data.input_shape))
        if (shape := tuple(getattr(logits, "shape", ()))) != (2, label_kind(data).outputs):
            raise TypeError(
                f"for 2 rows it gives the shape {shape}, not {(2, label_kind(data).outputs)}"
            )
    for hook in hooks:
        hook.remove()
    if head := next((name for name, output in given.items() if output is logits), None):
        return head
    offset = nn.Linear(1, label_kind(data).outputs)
    nn.init.zeros_(offset.weight)
    nn.init.zeros_(offset.bias)
    _attach_offset(module, offset)
    return f"{_HOLDER}.layer"


def _attach_offset(module: nn.Module, offset: nn.Linear) -> None:
    """Add the offset to the module's logits.

    It is put inside an identity layer, because a `Sequential` runs each of its direct children.
    """
    holder = nn.Identity()
    holder.add_module("layer", offset)
    module.add_module(_HOLDER, holder)
    module.register_forward_hook(lambda _, __, out: out + offset(out.new_zeros(len(out), 1)))


@contextmanager
def blamed(plugin: Plugin) -> Iterator[None]:
    """Turn any error in the block into an `InputError` about the plug-in.

    Use it only with synthetic inputs: with real ones, the error's text could quote them.
    """
    try:
        yield
    except Exception as error:
        raise InputError(
            f"The plug-in {plugin.name!r} failed: {type(error).__name__}: {error}",
            "Its build(shape, outputs) must return a torch module that maps any number of rows of "
            "that shape to as many rows of finite outputs. That holds for every input: a table's "
            "numbers run from −1 to 1, and an image may be all black. All that it imports must be "
            "installed. Any loss(outputs, label) must give one number, with torch.where in place "
            "of `if`. One that is built for a table's values alone needs data.blanks: middle in "
            "the job (docs/reference/models.md).",
        ) from None


def _import(plugin: Plugin, code: bytes) -> types.ModuleType:
    name = f"rescind_plugin_{plugin.sha256}"
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(code, f"<plug-in {plugin.name}>", "exec"), vars(module))  # noqa: S102
    return module


_import_once = functools.cache(_import)
