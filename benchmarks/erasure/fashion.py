"""Fashion-MNIST (Xiao, Rasul and Vollgraf), split among five silos of different sizes."""

import functools
import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

FOLDER = Path("/usr/share/datasets/fashion-mnist")
SHARES = {"a": 0.34, "b": 0.24, "c": 0.2, "d": 0.13, "e": 0.09}


@dataclass(frozen=True)
class Images:
    x: NDArray[np.uint8]
    y: NDArray[np.int64]
    person: NDArray[np.int64]

    def __getitem__(self, rows: object) -> "Images":
        return Images(self.x[rows], self.y[rows], self.person[rows])

    def __add__(self, other: "Images") -> "Images":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Images(*map(np.concatenate, pairs))

    def save(self, path: Path) -> Path:
        np.savez(path, **vars(self))
        return path

    def inputs(self) -> NDArray[np.float32]:
        return self.x[:, None].astype(np.float32) / 255

    def halved(self) -> "Images":
        """Return the images at half the width and height, by averaging each 2×2 square."""
        x = self.x.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4)).astype(np.uint8)
        return Images(x, self.y, self.person)


@functools.cache
def load(part: str) -> Images:
    if not FOLDER.exists():
        raise SystemExit("Fashion-MNIST is missing: run 'apt install dataset-fashion-mnist'.")
    x, y = (
        np.frombuffer(gzip.decompress((FOLDER / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8)
        for name in ("images-idx3", "labels-idx1")
    )
    return Images(x[16:].reshape(-1, 28, 28), y[8:].astype(np.int64), np.arange(len(y) - 8))


def deal(
    images: Images, random: np.random.Generator, **tilt: tuple[int, float]
) -> dict[str, Images]:
    """Split the images among the silos, so that each has a different mix of classes.

    A `tilt` of `c=(3, 0.7)` gives the silo c 70% of the class 3.
    """
    chances = random.dirichlet(20 * np.array(list(SHARES.values())), 10)
    for silo, (label, part) in tilt.items():
        place = list(SHARES).index(silo)
        chances[label] *= (1 - part) / (1 - chances[label, place])
        chances[label, place] = part
    owners = (random.random((len(images.y), 1)) > chances[images.y].cumsum(axis=1)[:, :-1]).sum(
        axis=1
    )
    return {silo: images[owners == place] for place, silo in enumerate(SHARES)}
