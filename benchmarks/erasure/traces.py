"""Three tests of whether someone with no example of an erased class can find it in the weights.

Each test gives every image a score. Its figure is the share of the class's images that score
higher than 95% of all other images.
"""

import numpy as np
import torch
from numpy.typing import NDArray

from rescind_learning.bundle.model import Bundle
from rescind_learning.models.seeding import seeded_weights

FALSE_POSITIVES = 0.05
TESTS = ("rebuilt", "unsure", "first_row")


def found(
    model: Bundle, seed: bytes, erased: int, inputs: NDArray[np.float32], labels: NDArray[np.int64]
) -> dict[str, float]:
    """Return the share of the class that each test finds, without reading the class's own output.

    `seed` is that of the initial weights.
    """
    network, (head,) = model.network, model.network.heads
    given: list[torch.Tensor] = []
    with network.module.get_submodule(head).register_forward_pre_hook(
        lambda _, arguments: given.append(arguments[0])
    ):
        logits = network.logits(model.weights, inputs).double()
    others = logits[:, torch.arange(logits.shape[1]) != erased]
    first = seeded_weights(network, seed)[network.spans[f"{head}.weight"]]
    scores = (
        # The log-odds of the class, with its row rebuilt as minus the sum of the others.
        -others.sum(dim=1) - others.logsumexp(dim=1),
        -others.softmax(dim=1).amax(dim=1),
        # The lower layers learn to align a class's images with that class's initial row.
        torch.cat(given) @ torch.from_numpy(first.reshape(logits.shape[1], -1)[erased]),
    )
    return {test: _rate(s.numpy(), labels == erased) for test, s in zip(TESTS, scores, strict=True)}


def _rate(scores: NDArray[np.float64], of_the_class: NDArray[np.bool_]) -> float:
    threshold = np.quantile(scores[~of_the_class], 1 - FALSE_POSITIVES)
    return float((scores[of_the_class] > threshold).mean())
