"""The Rényi divergence of one step of the Poisson-sampled Gaussian mechanism.

For a sampling rate q, a noise multiplier σ and an order α it is log(A) / (α − 1), where

    A = E[(1 − q + q·exp((2z − 1) / 2σ²))^α],   z ~ N(0, σ²)

(Mironov, Talwar and Zhang, 2019, section 3.3). The tests compare it with Opacus's analysis.
"""

import functools
import math

import numpy as np
from numpy.typing import NDArray

_TAIL = 12  # In standard deviations. What lies beyond weighs less than e⁻⁷².


def divergence(sample_rate: float, noise_multiplier: float, order: float) -> float:
    if noise_multiplier == 0:
        return math.inf
    if sample_rate == 1:
        return order / (2 * noise_multiplier**2)
    if order == int(order):
        return _log_moment_by_sum(sample_rate, noise_multiplier, int(order)) / (order - 1)
    return _log_moment_by_integral(sample_rate, noise_multiplier, order) / (order - 1)


def _log_moment_by_sum(q: float, sigma: float, order: int) -> float:
    """Return log(A) by the binomial theorem. Every budget is enforced at such a whole order.

    The binomial weights add up to 1, so this sums A − 1, whose terms are all positive. No digits
    are then lost where A is close to 1.
    """
    k = np.arange(2, order + 1)
    weights = _log_binomials(order)[2:] + k * math.log(q) + (order - k) * math.log1p(-q)
    exponents = (k * k - k) / (2 * sigma**2)
    log_expm1 = exponents + np.log(-np.expm1(-exponents))
    return float(np.logaddexp(0, _log_sum_exp(weights + log_expm1)))


def _log_moment_by_integral(q: float, sigma: float, order: float) -> float:
    """Return log(A) by the trapezoidal rule. Only the running ε, for information, uses it.

    In units of σ, the integrand is analytic within πσ of the real axis, so the rule's error is
    about exp(−2π²σ / step), which is below 1e-17 at this step.
    """
    step = min(0.25, sigma / 2)
    z = np.arange(-_TAIL, _TAIL + order / sigma, step)
    log_ratio = np.logaddexp(math.log1p(-q), math.log(q) + z / sigma - 1 / (2 * sigma**2))
    log_density = -z * z / 2
    return _log_sum_exp(order * log_ratio + log_density) - _log_sum_exp(log_density)


@functools.cache
def _log_binomials(n: int) -> NDArray[np.float64]:
    log_factorials = np.array([math.lgamma(k + 1) for k in range(n + 1)])
    return np.asarray(log_factorials[n] - log_factorials - log_factorials[::-1])


def _log_sum_exp(values: NDArray[np.float64]) -> float:
    largest = values.max()
    return float(largest + np.log(np.exp(values - largest).sum()))
