"""The Newton step for a logistic model (Guo et al., ICML 2020), from noised sums.

A forgotten row contributes its gradient, and a retained row its Hessian. Each is divided by a
public bound that few rows reach, so clipping hardly distorts the step.
"""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rescind_crypto.mechanism import Mechanism
from rescind_learning.data.persons import Examples, Persons
from rescind_learning.models.layout import Layout, Weights

if TYPE_CHECKING:
    from rescind_learning.models.network import Network

Vector = NDArray[np.float64]
LARGEST_MODEL = 2048
# A fraction of the mean curvature. Training stopped before it had fitted the flattest directions.
_LEAST_DAMPING = 0.01


def length(network: Layout) -> int:
    """Return the length of the sum: a gradient, and the upper triangle of a Hessian."""
    return network.trained + network.trained * (network.trained + 1) // 2


def noised_sums(
    network: "Network", weights: Weights, persons: Persons, mechanism: Mechanism
) -> Vector:
    """Return noised estimates of the gradient and Hessian sums. A step's sensitivity is 1."""
    # Without privacy there is nothing to amplify, so sampling would only add error.
    if mechanism.noise_multiplier == 0:
        return _sums(network, weights, persons.one_row_each(np.arange(len(persons))))
    total = np.zeros(length(network))
    for _ in range(mechanism.steps):
        batch = persons.one_row_each(mechanism.sample(len(persons)))
        total += mechanism.add_noise(_sums(network, weights, batch), sensitivity=1.0)
    return total / (mechanism.steps * mechanism.sample_rate)


def step(network: Layout, total: Vector, *, deviation: float) -> Weights:
    """Return H⁻¹ times the gradient, with H damped by as much as the noise could explain."""
    size, (gradient_bound, hessian_bound) = network.trained, _bounds(network)
    upper = np.zeros((size, size))
    upper[np.triu_indices(size)] = total[size:] * hessian_bound
    curvatures, directions = np.linalg.eigh(upper, UPLO="U")
    curvatures = curvatures.clip(min=0)
    damping = _LEAST_DAMPING * curvatures.mean() + 2 * math.sqrt(size) * deviation * hessian_bound
    if damping == 0:
        return np.zeros(size, np.float32)
    along = directions.T @ (total[:size] * gradient_bound) / (curvatures + damping)
    return np.asarray(directions @ along, np.float32)


def _bounds(network: Layout) -> tuple[float, float]:
    """Return bounds on the norms of one row's gradient and Hessian.

    They follow from ‖p − y‖ ≤ √2, ‖diag p − ppᵀ‖ ≤ ½ and, with the bias term, ‖x‖² ≤ inputs + 1.
    """
    squared_norm = network.shapes["output.weight"][1] + 1
    return math.sqrt(2 * squared_norm), squared_norm / 2


def _sums(network: "Network", weights: Weights, batch: Iterable[Examples]) -> Vector:
    classes, inputs = network.shapes["output.weight"]
    gradient, hessian = np.zeros(network.trained), np.zeros((network.trained, network.trained))
    # For each weight, its class and its input. The biases come last, with an input of one.
    of_class = np.concatenate([np.repeat(np.arange(classes), inputs), np.arange(classes)])
    of_input = np.concatenate([np.tile(np.arange(inputs), classes), np.full(classes, inputs)])
    for rows in batch:
        x = np.column_stack([network.inputs_of("output", weights, rows.inputs), np.ones(len(rows))])
        # A row with unusually large inputs is scaled down to the bound.
        x /= np.sqrt(np.maximum(1, np.square(x).mean(axis=1, keepdims=True)))
        p = network.logits(weights, rows.inputs).double().softmax(dim=1).numpy()
        errors = p - np.eye(classes)[rows.labels]
        gradient += (errors[:, of_class] * x[:, of_input])[rows.forget].sum(axis=0)
        spread, x = (p[:, of_class] * x[:, of_input])[~rows.forget], x[~rows.forget]
        hessian += (spread.T @ x)[:, of_input] * (of_class[:, None] == of_class) - spread.T @ spread
    gradient_bound, hessian_bound = _bounds(network)
    upper = hessian[np.triu_indices(network.trained)]
    return np.concatenate([gradient / gradient_bound, upper / hessian_bound])
