"""Distilling the old model into a subtracted one (Wu, Zhu and Mitra, 2022).

It runs at the coordinator, on public inputs without labels. A backdoor's trigger never comes up in
those, but some of it passes through the teacher's probabilities, and more with each pass.
"""

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray

from rescind_core.errors import InputError
from rescind_learning.models.network import Network, Weights
from rescind_learning.spec.data_spec import Data
from rescind_learning.training.losses import Batch

_PASSES = 5
_BATCH = 128
_LEARNING_RATE = 1e-3


def serialise_inputs(inputs: NDArray[np.float32]) -> bytes:
    return safetensors.numpy.save({"inputs": inputs})


def parse_inputs(data: bytes, description: Data) -> NDArray[np.float32]:
    try:
        inputs = safetensors.numpy.load(data)["inputs"]
    except (safetensors.SafetensorError, KeyError):
        inputs = np.zeros(0)
    if inputs.shape[1:] == description.model_copy(update={"blanks": "learn"}).input_shape:
        # The file of a job of format 1 reads as a new job's, whose inputs end with the blanks'.
        inputs = np.ascontiguousarray(inputs[:, : description.input_shape[0]])
    fits = inputs.dtype == np.float32 and inputs.shape[1:] == description.input_shape
    if not (fits and len(inputs) and np.isfinite(inputs).all()):
        raise InputError(
            "The public data is empty, or not encoded as the job's inputs.",
            "Supply a file with the job's features or images. It needs no labels.",
        )
    return inputs


def distil(
    network: Network, *, teacher: Weights, student: Weights, inputs: NDArray[np.float32]
) -> Weights:
    outputs = network.logits(teacher, inputs)
    targets = outputs if outputs.shape[1] == 1 else outputs.softmax(dim=1)
    network.use(student)
    optimiser = torch.optim.Adam(network.parameters.values(), lr=_LEARNING_RATE)
    for _ in range(_PASSES):
        for rows in torch.randperm(len(inputs)).split(_BATCH):  # type: ignore[no-untyped-call]
            batch = Batch(torch.from_numpy(inputs)[rows], targets[rows], torch.ones(len(rows)))
            optimiser.zero_grad()
            batch.losses(network.module(batch.inputs)).mean().backward()  # type: ignore[no-untyped-call]
            optimiser.step()
    return network.current()
