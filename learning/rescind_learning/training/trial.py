"""Testing a model before any budget is spent: on synthetic inputs, and on a silo's own rows."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from rescind_crypto.fixed_point import pieces_of
from rescind_learning.data.inputs import TableInputs
from rescind_learning.data.persons import Inputs, rows_at_once
from rescind_learning.labels import label_kind
from rescind_learning.labels.base import Labels
from rescind_learning.models.layout import Weights
from rescind_learning.models.memory import in_pieces
from rescind_learning.models.network import Network
from rescind_learning.spec.data_spec import FIRST_TOKEN, Data
from rescind_learning.training.grad_sample import unclipped_sum
from rescind_learning.training.losses import Batch

_BLANK_SHARE = 0.1
_LETTERS = 24
_MOST_OWN_ROWS, _MOST_OWN_VALUES = 10_000, 2**24


class NotFiniteError(ArithmeticError):
    """An output or a gradient is NaN or infinite."""


def made_up_inputs(data: Data, rows: int) -> torch.Tensor:
    """Return ordinary inputs from all over their range. They are the same in every call."""
    random = np.random.default_rng(0)
    shares = random.random((rows, *_cell_shape(data)), np.float32)
    if data.features:
        shares[random.random(shares.shape) < _BLANK_SHARE] = np.nan
    return _encoded(shares, data)


def extreme_inputs(data: Data) -> torch.Tensor:
    """Return rows with every value at its lowest, middle and highest, and a table's blank row."""
    levels = [0, 0.5, 1, np.nan] if data.features else [0, 0.5, 1]
    return _encoded(np.stack([np.full(_cell_shape(data), n, np.float32) for n in levels]), data)


def with_labels(inputs: torch.Tensor, data: Data) -> Batch:
    """Return a batch of these inputs, with a synthetic label and weight for each row."""
    targets = torch.from_numpy(label_kind(data).made_up(len(inputs)))
    return Batch(inputs, targets, torch.arange(len(inputs)) + 1.0)


def try_rows(
    network: Network, weights: Weights, batch: Batch, trained: NDArray[np.intp] | None = None
) -> None:
    """Compute the rows' outputs and gradient on the network's device. Raise if either fails."""

    def is_finite(part: Batch) -> bool:
        with torch.no_grad():
            outputs = network.module(part.inputs)
        gradient = unclipped_sum(network, part, trained)
        return bool(outputs.isfinite().all() and gradient.isfinite().all())

    network.use(weights)
    for part in batch.to(network.device).split(rows_at_once(batch.inputs.shape[1:])):
        if not all(in_pieces(is_finite, part)):
            raise NotFiniteError("an output or a gradient is NaN or infinite")


def first_failure(
    network: Network, inputs: Inputs, labels: Labels, rows: NDArray[np.intp]
) -> tuple[int, Exception] | None:
    """Return the first row on which the model fails, and the error, or None.

    Of a large dataset, only an evenly spread sample is tried.
    """
    weights, shape = network.current(), inputs.shape[1:]
    most = max(1, min(_MOST_OWN_ROWS, _MOST_OWN_VALUES // math.prod(shape)))

    def failure(part: NDArray[np.intp]) -> Exception | None:
        batch = Batch(
            torch.from_numpy(inputs[part]), torch.tensor(labels[part]), torch.ones(len(part))
        )
        try:
            try_rows(network, weights, batch)
        except Exception as error:
            return error
        return None

    for part in pieces_of(rows[:: len(rows) // most + 1], rows_at_once(shape)):
        for row in part[:, None] if failure(part) else ():
            if error := failure(row):
                return int(row[0]), error
    return None


def _cell_shape(data: Data) -> tuple[int, ...]:
    return (len(data.features),) if data.features else data.input_shape


def _encoded(shares: NDArray[np.float32], data: Data) -> torch.Tensor:
    """Turn shares of each value's range, from 0 to 1, into the model's inputs."""
    if data.image:
        return torch.from_numpy(shares)
    if data.text:  # A few words of random letters.
        letters = np.where(shares < 0.2, ord(" "), np.rint(ord("a") + 25 * shares))
        return torch.from_numpy(letters * (np.arange(shares.shape[1]) < _LETTERS)).float()
    if data.sequence:
        last = FIRST_TOKEN + len(data.sequence.vocabulary) - 1
        return torch.from_numpy(np.rint(shares * last))
    counts = np.array([len(feature.levels) for feature in data.features.values()])
    cells = np.where(counts, np.rint(shares * (counts - 1)), 2 * shares - 1).astype(np.float32)
    return torch.from_numpy(TableInputs(cells, data)[np.arange(len(cells))])
