"""An image model from timm, with the resizing and normalisation that it was trained with."""

from collections.abc import Mapping

from torch import Tensor, nn

from rescind_core.errors import InputError
from rescind_learning.models.pretrained.libraries import library
from rescind_learning.spec.backbone import ImageBackbone


class ImageEncoder(nn.Module):
    most_rows = 16

    def __init__(self, backbone: ImageBackbone, shape: tuple[int, ...]) -> None:
        super().__init__()
        timm, (channels, height, width) = library("timm", "vision"), shape
        if not timm.is_model(backbone.architecture):
            raise InputError(
                f"The installed timm has no architecture {backbone.architecture}.",
                "Upgrade timm, or name another model.",
            )
        if channels not in (1, backbone.shape[0]):
            raise InputError(
                f"The images have {channels} channels, and the model takes {backbone.shape[0]}.",
                "Set data.image.shape to grey or RGB images, or use kind: scattering.",
            )
        self.model = timm.create_model(
            backbone.architecture, num_classes=0, global_pool=backbone.pooling
        )
        self.width: int = self.model.head_hidden_size
        self._backbone = backbone
        down, across = (side / backbone.crop for side in backbone.shape[1:])
        if backbone.keeps_proportions:
            zoom = max(down / height, across / width)
            down, across = zoom * height, zoom * width
        self._resized = (
            max(int(down + 1e-6), backbone.shape[1]),
            max(int(across + 1e-6), backbone.shape[2]),
        )

    def take(self, tensors: Mapping[str, Tensor]) -> list[str]:
        """Load the tensors of a published model, and return the names of any that it lacks."""
        return list(self.model.load_state_dict(tensors, strict=False).missing_keys)

    def adapts(self, name: str, layer: nn.Module) -> bool:
        """Return whether LoRA adapts a layer: attention, and convolutions in the last stage."""
        if isinstance(layer, nn.Conv2d):
            stages = [stage["module"] for stage in self.model.feature_info]
            return layer.groups == 1 and name.startswith(f"{stages[-1]}.")
        return name.endswith(".qkv")

    def forward(self, images: Tensor) -> Tensor:
        backbone, (_, height, width) = self._backbone, self._backbone.shape
        # With `antialias`, torch resizes as Pillow does.
        images = nn.functional.interpolate(
            images, self._resized, mode=backbone.interpolation, antialias=True
        )
        top, left = round((self._resized[0] - height) / 2), round((self._resized[1] - width) / 2)
        images = images[:, :, top : top + height, left : left + width].clamp(0, 1)
        mean, deviation = (
            images.new_tensor(v)[:, None, None] for v in (backbone.mean, backbone.deviation)
        )
        features: Tensor = self.model((images - mean) / deviation)
        return features
