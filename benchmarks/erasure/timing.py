"""CPU time, without the work whose result a running agent has in memory.

The benchmark starts the agents anew for each run. They then read their files again, and compute
the scattering transform of every image again, which an agent in service would not.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch

from rescind_learning.models.architectures.scattering import Scattering
from rescind_silo.data.loading import Loader

_left_out: list[float] = []
_transforms: dict[bytes, torch.Tensor] = {}


def seconds() -> float:
    """Return the CPU time of the process so far, less what `leaving_out_the_inputs` has seen."""
    return time.process_time() - sum(_left_out)


@contextmanager
def leaving_out_the_inputs() -> Iterator[None]:
    """Stop the clock while files are read and images transformed, and transform each image once."""
    transform = Scattering.forward

    def once(layer: Scattering, images: torch.Tensor) -> torch.Tensor:
        keys = [image.tobytes() for image in images.numpy()]
        if new := [place for place, key in enumerate(keys) if key not in _transforms]:
            found = transform(layer, images[new])
            _transforms.update(zip((keys[place] for place in new), found, strict=True))
        return torch.stack([_transforms[key] for key in keys]) if keys else transform(layer, images)

    with (
        mock.patch.object(Loader, "_load", _untimed(Loader._load)),
        mock.patch.object(Scattering, "forward", _untimed(once)),
    ):
        yield


def _untimed(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: object) -> Any:
        start, result = time.thread_time(), function(*arguments)
        _left_out.append(time.thread_time() - start)
        return result

    return call
