"""Recovery after a subtraction, by distilling from the old model (Wu, Zhu and Mitra, 2022).

It runs at the coordinator, on public inputs without labels. A backdoor's trigger never occurs in
those, but some of the backdoor still passes through the teacher's probabilities, and more with each
pass.
"""

import numpy as np
import torch
from numpy.typing import NDArray

from rescind_learning.models.layout import Weights
from rescind_learning.models.network import Network
from rescind_learning.training.losses import Batch

_PASSES = 5
_BATCH = 128
_LEARNING_RATE = 1e-3


def distil(
    network: Network, *, teacher: Weights, student: Weights, inputs: NDArray[np.float32]
) -> Weights:
    targets = network.label.as_targets(network.logits(teacher, inputs))
    network.use(student)
    optimiser = torch.optim.Adam(network.parameters.values(), lr=_LEARNING_RATE)
    for _ in range(_PASSES):
        for rows in torch.randperm(len(inputs)).split(_BATCH):  # type: ignore[no-untyped-call]
            batch = Batch(torch.from_numpy(inputs)[rows], targets[rows], torch.ones(len(rows)))
            optimiser.zero_grad()
            network.label.losses(network.module(batch.inputs), batch.targets).mean().backward()  # type: ignore[no-untyped-call]
            optimiser.step()
    return network.current()
