"""Batches made by hand, and stock Opacus as the oracle for their gradients."""

import copy

import numpy as np
import torch
from opacus import GradSampleModule

from rescind_learning.data.persons import Persons, Rows
from rescind_learning.training.grad_sample import GradientSum
from rescind_learning.training.losses import Batch, true_labels


def rows_of(examples):
    return Rows(inputs=examples.inputs, labels=examples.labels, forget=examples.forget)


def persons_of(examples, owners=None, readable=None):
    owners = np.arange(len(examples)) if owners is None else np.asarray(owners)
    readable = np.ones(len(owners), bool) if readable is None else np.asarray(readable)
    return Persons(rows_of(examples), owners, readable)


def part_of(examples, rows):
    return rows_of(examples).read(rows)


def summed(network, weights, batch, clip_norm, trained=None):
    batch = batch if isinstance(batch, Batch) else Batch.of(batch, true_labels)
    total = np.zeros(network.trained if trained is None else len(trained))
    work = GradientSum(network=network, weights=weights, clip_norm=clip_norm, trained=trained)
    work.add(batch, to=total)
    return total


def opacus_rows(network, weights, batch):
    """Return a row for each example, over all trainable weights."""
    network.use(weights)
    hooked = GradSampleModule(copy.deepcopy(network.module).train(), loss_reduction="sum")
    network.label.losses(hooked(batch.inputs), batch.targets).sum().backward()
    rows = [p.grad_sample.flatten(1) for p in hooked.parameters() if p.requires_grad]
    return torch.cat(rows, dim=1).double().numpy()
