"""Scoring the layers, to choose those that FUSED's adapter should change.

FUSED ranks layers by how far a round of training moves them. Under DP, noise moves every weight
alike, so that would merely rank them by size. Instead each person votes once, with the norms of
their gradient in each layer, and only these few numbers are noised.
"""

import numpy as np
import torch
from numpy.typing import NDArray

from rescind_crypto.mechanism import Mechanism
from rescind_learning.data.persons import Persons
from rescind_learning.models.layout import Weights
from rescind_learning.models.network import Network
from rescind_learning.training.grad_sample import example_gradients
from rescind_learning.training.losses import Batch, Targets


def layer_scores(
    network: Network, weights: Weights, persons: Persons, targets: Targets, mechanism: Mechanism
) -> NDArray[np.float64]:
    """Return the noised sum of the votes, each of which has unit length or is zero."""
    sizes = torch.tensor([len(span) for span in network.layers.values()])
    total = np.zeros(len(sizes))
    for batch in persons.one_row_each(mechanism.sample(len(persons))):
        for _, gradients in example_gradients(network, weights, Batch.of(batch, targets)):
            # An adapter holds a fixed number of weights, so what counts is the gradient per weight.
            per_weight = (gradients.squared_norms.cpu() / sizes).sqrt()
            total += torch.nn.functional.normalize(per_weight).sum(dim=0).numpy()
    return mechanism.add_noise(total, sensitivity=1.0)
