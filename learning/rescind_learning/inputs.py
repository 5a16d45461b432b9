"""Rows as they are held, which is compactly, and as the model takes them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rescind_learning.data_spec import Data, Image
from rescind_learning.sources.source import Pixels


class TableInputs:
    def __init__(self, cells: NDArray[np.float32], data: Data) -> None:
        """A cell is a scaled number or a category's place, and NaN if it is missing."""
        features = data.features.values()
        widths = np.array([len(feature.categories or "1") for feature in features])
        self.shape = (len(cells), int(widths.sum()))
        self._cells, self._starts = cells, widths.cumsum() - widths
        self._is_category = np.array([bool(feature.categories) for feature in features])

    def __getitem__(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        """A missing number takes the middle of its range, and a missing category sets no input."""
        cells = self._cells[rows]
        present = ~np.isnan(cells)
        cells = np.where(present, cells, 0)
        places = self._starts + (cells * self._is_category).astype(np.intp)
        inputs = np.zeros((len(cells), self.shape[1]), np.float32)
        np.put_along_axis(inputs, places, np.where(self._is_category, present, cells), axis=1)
        return inputs


@dataclass(frozen=True)
class ImageInputs:
    pixels: Pixels
    count: int
    image: Image

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.count, *self.image.shape)

    def __getitem__(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        low, high = self.image.range
        pixels = np.array(self.pixels[rows], np.float32, order="C")
        return np.asarray((pixels.clip(low, high) - low) / (high - low), np.float32)
