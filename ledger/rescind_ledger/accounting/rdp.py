"""Rényi DP accounting. A ledger stores each mechanism that ran, and ε is derived from those."""

import functools
import math
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from rescind_core.errors import InputError
from rescind_crypto.mechanism import Bound, Mechanism
from rescind_ledger.accounting import sampled_gaussian

Charges = Mapping[Mechanism, float]
"""How many times each mechanism ran."""

ORDERS: tuple[float, ...] = (
    *(1 + tenths / 10 for tenths in range(1, 100)),
    *range(12, 64),
    *(64, 96, 128, 192, 256, 384, 512, 1024),
)
"""Opacus's default orders, and higher ones for a small ε."""
_LEAST_COST = 1e-15  # Below this, a result may be rounding error.


def cost(charges: Charges, order: float) -> float:
    """Return the composed Rényi divergence at this order, for the person who bears the most."""
    return max((_composed(part, order) for part in _by_position(charges)), default=0.0)


def capacity(bound: Bound) -> float:
    """Return the Rényi divergence that a budget allows at its order."""
    return bound.epsilon - _conversion(bound.order, bound.delta)


def fits(charges: Charges, bound: Bound | None) -> bool:
    """Return whether the charges fit a budget. This is the Rényi filter, and None is no limit."""
    return bound is None or cost(charges, bound.order) <= capacity(bound)


def running_epsilon(charges: Charges, delta: float) -> float:
    """Return ε at the best Rényi order.

    It is for information. The guarantee is the one at a budget's own order, fixed beforehand.
    """
    costs = (
        sum(
            times * m.steps * _step_costs(m.sample_rate, m.noise_multiplier)
            for m, times in part.items()
        )
        for part in _by_position(charges)
    )
    return max([0.0, *(float(np.min(cost + _conversions(delta))) for cost in costs)])


def bound_for(*, epsilon: float, delta: float) -> Bound:
    """Return the budget for (ε, δ), at the order that needs the least Gaussian noise."""
    bounds = [Bound(epsilon=epsilon, delta=delta, order=int(o)) for o in ORDERS if o == int(o)]
    best = max(bounds, key=lambda bound: capacity(bound) / bound.order)
    if capacity(best) <= 0:
        raise InputError(
            f"ε = {epsilon:g} at δ = {delta:g} is too small to allow any release.",
            "Raise privacy.epsilon in the job, or --epsilon in `rescind silo register`. Values "
            "from 1 to 8 are usual.",
        )
    return best


def calibrate(*, sample_rate: float, steps: int, order: int, budget: float) -> float:
    """Return the least noise multiplier, to four figures, whose steps cost at most `budget`."""
    low, high = 0.0, math.sqrt(steps * order / (2 * budget))  # Enough without any sampling.
    while high - low > 1e-5 * high:
        middle = (low + high) / 2
        if steps * _step_cost(sample_rate, middle, order) <= budget:
            high = middle
        else:
            low = middle
    places = 3 - math.floor(math.log10(high))
    return round((math.floor(high * 10.0**places) + 1) / 10.0**places, places)


def _by_position(charges: Charges) -> Iterator[Charges]:
    """Yield the charges that cover each position at which a cohort starts.

    Charges on disjoint cohorts do not add up (parallel composition), and the most-charged position
    is always at the start of some cohort.
    """
    for position in {mechanism.cohort[0] for mechanism in charges}:
        yield {m: times for m, times in charges.items() if m.cohort[0] <= position < m.cohort[1]}


def _composed(charges: Charges, order: float) -> float:
    return sum(
        times * m.steps * _step_cost(m.sample_rate, m.noise_multiplier, order)
        for m, times in charges.items()
    )


@functools.lru_cache(maxsize=2**16)
def _step_cost(sample_rate: float, noise_multiplier: float, order: float) -> float:
    """Return one step's divergence: positive and never NaN, so it cannot hide other steps."""
    divergence = sampled_gaussian.divergence(sample_rate, noise_multiplier, order)
    return math.inf if math.isnan(divergence) else max(divergence, _LEAST_COST)


@functools.lru_cache(maxsize=1024)
def _step_costs(sample_rate: float, noise_multiplier: float) -> NDArray[np.float64]:
    return np.array([_step_cost(sample_rate, noise_multiplier, order) for order in ORDERS])


@functools.lru_cache(maxsize=16)
def _conversions(delta: float) -> NDArray[np.float64]:
    return np.array([_conversion(order, delta) for order in ORDERS])


def _conversion(order: float, delta: float) -> float:
    """Return the term to add to a Rényi divergence to get ε (Balle et al., 2020, Theorem 21)."""
    return math.log1p(-1 / order) - (math.log(delta) + math.log(order)) / (order - 1)
