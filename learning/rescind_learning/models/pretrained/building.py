"""The module of a pretrained model: any tokeniser, the frozen encoder, and a new head."""

from collections import OrderedDict

import torch
from torch import nn

from rescind_core.errors import InputError
from rescind_learning.models import initial_weights
from rescind_learning.models.architectures.stacks import Layers, with_head
from rescind_learning.models.pretrained import lora
from rescind_learning.models.pretrained.download import TOKENISER
from rescind_learning.models.pretrained.images import ImageEncoder
from rescind_learning.models.pretrained.text import TextEncoder
from rescind_learning.models.pretrained.tokeniser import Tokeniser
from rescind_learning.spec.backbone import ImageBackbone, TextBackbone
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.model_spec import Model


def build(model: Model, data: Data) -> nn.Module:
    """Return the module, with random weights in its encoder."""
    layers, encoder = _encoder(model, data)
    if model.lora and not lora.adapt(encoder.model, model.lora, encoder.adapts):
        raise InputError(f"{model.name} has no layer that LoRA can adapt.", "Remove model.lora.")
    module = with_head(layers, encoder.width, model, data)
    for parameter in module.get_submodule("output").parameters():
        nn.init.zeros_(parameter)
    return module


def require_room(model: Model, data: Data, published: bytes) -> None:
    """Refuse an encoder that its file is too small to fill, before it takes any memory."""
    with torch.device("meta"):
        layers, _ = _encoder(model, data)
    if sum(one.numel() for one in nn.Sequential(layers).state_dict().values()) > len(published):
        raise InputError(
            f"The files of {model.name} cannot be used: they hold too few weights.",
            "Get the model's folder again, or name another model.",
        )


def take_weights(module: nn.Module, model: Model, data: Data, published: bytes) -> None:
    """Load the file that `download` made into the module's frozen layers."""
    tensors = initial_weights.parse(published)
    plain, encoder = _encoder(model, data)
    try:
        if "tokeniser" in plain:
            module.get_buffer("tokeniser.file").copy_(tensors[TOKENISER])
        if lacking := encoder.take(tensors):
            raise ValueError(f"it lacks {lacking[0]!r}")
        ours = module.get_submodule("encoder").state_dict()
        for name, tensor in encoder.state_dict().items():
            layer, _, part = name.rpartition(".")
            ours.get(name, ours.get(f"{layer}.frozen.{part}", tensor)).copy_(tensor)
        if isinstance(tokeniser := dict(module.named_children()).get("tokeniser"), Tokeniser):
            tokeniser.parse()
    except Exception as error:  # The libraries' errors have no common base.
        why = " ".join(str(error).split())[:300]
        raise InputError(
            f"The files of {model.name} cannot be used: {why}",
            "Get the model's folder again, or name another model.",
        ) from None


def _encoder(model: Model, data: Data) -> tuple[Layers, TextEncoder | ImageEncoder]:
    layers: Layers = OrderedDict()
    encoder: TextEncoder | ImageEncoder
    if data.text and isinstance(model.backbone, TextBackbone):
        layers["tokeniser"] = Tokeniser(model.backbone, data.text.length)
        encoder = TextEncoder(model.backbone, data.text.length)
    elif data.image and isinstance(model.backbone, ImageBackbone):
        encoder = ImageEncoder(model.backbone, data.image.shape)
    else:
        raise InputError(
            f"The pretrained model {model.name} has not been read.",
            "Submit the job with `rescind operator submit`, which fetches it and passes it on.",
        )
    for layer in encoder.modules():
        if isinstance(layer, nn.Dropout):  # A row's features must be the same in every step.
            layer.p = 0
        if getattr(layer, "inplace", False) is True:
            layer.inplace = False  # type: ignore[assignment]
    layers["encoder"] = encoder.requires_grad_(False)
    return layers, encoder
