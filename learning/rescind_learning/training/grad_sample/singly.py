"""One example's gradient from plain autograd. It is slow, and right for any module."""

import torch

from rescind_learning.models.network import Network
from rescind_learning.training.grad_sample.factors import Formed, LayerGradients, Picks
from rescind_learning.training.losses import Batch


def summed(
    network: Network, batch: Batch, picks: Picks, factors: torch.Tensor
) -> list[torch.Tensor]:
    """Return the gradient of the rows' losses, each times its factor, for each trained layer."""
    with network.only_training(picks) as parameters:
        loss = batch.losses(network, network.module(batch.inputs)) @ factors
        gradients = [torch.zeros_like(parameter) for parameter in parameters]
        if loss.requires_grad:
            gradients = list(torch.autograd.grad(loss, parameters, materialize_grads=True))
    sizes = [len(network.layers[name]) for name in picks]
    layers = torch.cat([gradient.flatten() for gradient in gradients]).split_with_sizes(sizes)
    return [
        g if picked is None else g[picked] for g, picked in zip(layers, picks.values(), strict=True)
    ]


def layer_gradients(network: Network, example: Batch, picks: Picks) -> list[LayerGradients]:
    layers = summed(network, example, picks, torch.ones_like(example.sample_weights))
    return [Formed(layer[None]) for layer in layers]
