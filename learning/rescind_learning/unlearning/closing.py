"""Closing the output of an erased class, so that the model can never predict it."""

from collections.abc import Sequence

import numpy as np

from rescind_learning.models.layout import Layout, Weights

_CLOSED = -1000.0


def close_outputs(
    network: Layout, weights: Weights, classes: Sequence[int], *, bias: float = _CLOSED
) -> Weights:
    """Return weights whose output rows for these classes are wiped, so that they never win.

    Softmax's gradients sum to zero over the classes, so a wiped row could be rebuilt as about minus
    the sum of the others. To prevent that, the others are re-centred, which changes no probability.
    With a `bias` of zero all of this is linear, so running totals that are closed still add up to
    the closed model.
    """
    closed = weights.copy()
    if not classes:
        return closed
    heads = [
        (closed[network.spans[f"{head}.weight"]], closed[network.spans[f"{head}.bias"]])
        for head in network.heads
    ]
    # A dropped shard is all zero, and a bias would give it a vote.
    for matrix, biases in [head for head in heads if any(map(np.any, head))] or heads:
        remaining = sorted(set(range(len(biases))) - set(classes))
        for rows, wiped in ((matrix.reshape(len(biases), -1), 0.0), (biases, bias)):
            rows[list(classes)] = wiped
            if remaining:
                rows[remaining] = _centred(rows[remaining])
    return closed


def _centred(rows: Weights) -> Weights:
    """Subtract the mean row, so that every party gets the same bits, and repeating changes none.

    For that, rows are added one by one, and the last row absorbs the rounding error of their sum.
    """
    zero = np.zeros_like(rows[0])
    centred: Weights = rows - sum(rows, zero) / np.float32(len(rows))
    centred[-1] = zero - sum(centred[:-1], zero)
    return centred
