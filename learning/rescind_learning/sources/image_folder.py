"""Image files that a manifest lists. Each is read when a batch needs it."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageOps

from rescind_crypto.errors import InputError
from rescind_learning.data_spec import Image
from rescind_learning.sources.source import Source

MANIFEST = "manifest.csv"
FILE_COLUMN = "file"
_MODES = {1: "L", 3: "RGB"}
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF")  # Some others would start a program.


class ImageFolder:
    def __init__(self, manifest: Source, folder: Path, image: Image) -> None:
        if image.shape[0] not in _MODES:
            raise InputError(
                f"Image files have 1 or 3 channels, and the job has {image.shape[0]}.",
                "Correct data.image.shape, or bring the images as an .npz file.",
            )
        self._manifest, self._folder, self._image = manifest, folder, image
        self._names = manifest.columns[FILE_COLUMN].map(str, object)

    def __getitem__(self, rows: NDArray[np.intp]) -> NDArray[Any]:
        return np.stack([self._read(name) for name in self._names[rows]])

    def _read(self, name: str) -> NDArray[Any]:
        channels, height, width = self._image.shape
        picture = open_picture(self._manifest, self._folder, name)
        if not picture.mode.startswith(("I", "F")):
            picture = picture.convert(_MODES[channels])
        elif self._image.range != (0, 255):
            picture = picture.convert("F")
        else:
            raise InputError(
                f"{self._manifest.place(FILE_COLUMN, name)}: {name!r} has over 8 bits a pixel.",
                "Give the range of its pixels in the job, such as data.image.range: [0, 65535].",
            )
        pixels = np.asarray(picture.resize((width, height), Pillow.Resampling.BILINEAR), np.float32)
        return np.broadcast_to(np.atleast_3d(pixels).transpose(2, 0, 1), self._image.shape)


def open_picture(manifest: Source, folder: Path, name: str) -> Pillow.Image:
    """Return it upright, as a viewer shows it."""
    try:
        with Pillow.open(folder / name.strip().replace("\\", "/"), formats=_FORMATS) as picture:
            return ImageOps.exif_transpose(picture)
    except (OSError, ValueError, SyntaxError, Pillow.DecompressionBombError) as error:
        raise InputError(
            f"{manifest.place(FILE_COLUMN, name)}: cannot read the image {name!r}: "
            f"{getattr(error, 'strerror', None) or error}.",
            f"Give its path from the manifest's folder, or remove the row. It may be any of "
            f"{', '.join(_FORMATS)}.",
        ) from None
