"""Rényi accounting. A ledger stores each mechanism that ran, and ε is always derived from those."""

import functools
import math
from collections.abc import Iterator, Mapping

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
    """Return the Rényi divergence for the worst-placed person."""
    return max((_added(part, order) for part in _by_position(charges)), default=0.0)


def capacity(bound: Bound) -> float:
    """Return the Rényi divergence that a bound admits at its order."""
    return bound.epsilon - _conversion(bound.order, bound.delta)


def fits(charges: Charges, bound: Bound | None) -> bool:
    """The filter. No bound admits everything."""
    return bound is None or cost(charges, bound.order) <= capacity(bound)


def running_epsilon(charges: Charges, delta: float) -> float:
    """Return ε at the best order. It informs; only a bound's own order is a guarantee."""
    at_best_order = (
        min(_added(part, order) + _conversion(order, delta) for order in ORDERS)
        for part in _by_position(charges)
    )
    return max([0.0, *at_best_order])


def bound_for(*, epsilon: float, delta: float) -> Bound:
    """Fix the order that admits the least Gaussian noise. It depends on (ε, δ) alone."""
    bounds = [Bound(epsilon=epsilon, delta=delta, order=int(o)) for o in ORDERS if o == int(o)]
    best = max(bounds, key=lambda bound: capacity(bound) / bound.order)
    if capacity(best) <= 0:
        raise InputError(
            f"ε = {epsilon:g} at δ = {delta:g} is too small to allow any release.",
            "Raise privacy.epsilon; values from 1 to 8 are usual.",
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
    """Charges on disjoint cohorts do not add up, so the worst position is where one starts."""
    for position in {mechanism.cohort[0] for mechanism in charges}:
        yield {m: times for m, times in charges.items() if m.cohort[0] <= position < m.cohort[1]}


def _added(charges: Charges, order: float) -> float:
    return sum(
        times * m.steps * _step_cost(m.sample_rate, m.noise_multiplier, order)
        for m, times in charges.items()
    )


@functools.lru_cache(maxsize=2**16)
def _step_cost(sample_rate: float, noise_multiplier: float, order: float) -> float:
    """Return a cost that is positive and a number, so that no step can cancel or hide another."""
    divergence = sampled_gaussian.divergence(sample_rate, noise_multiplier, order)
    return math.inf if math.isnan(divergence) else max(divergence, _LEAST_COST)


def _conversion(order: float, delta: float) -> float:
    """What turns a Rényi divergence into ε (Balle et al., 2020, Theorem 21)."""
    return math.log1p(-1 / order) - (math.log(delta) + math.log(order)) / (order - 1)
