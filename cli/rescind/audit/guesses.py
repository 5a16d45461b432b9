"""From an attack's scores to its guesses, and to the bound that they give."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rescind_ledger.accounting.lower_bound import epsilon_lower_bound

Scores = NDArray[np.float64]
"""One for each canary. A higher one says that it is more likely to be in the data."""

_SHARES = ((0.43, 0.43), (0.35, 0), (0.15, 0.15), (0.08, 0))
"""The ways to guess: the shares of the canaries that are said to be in, and to be out.

Many guesses suit a large leak, and few a small one. Saying "out" is unsafe in a job with few steps,
where a canary may never have been sampled.
"""


@dataclass(frozen=True, kw_only=True)
class Finding:
    epsilon_lower_bound: float
    ceiling: float
    """The bound if every guess had been right."""
    canaries: int
    guesses: int
    right: int


@dataclass(frozen=True, kw_only=True)
class Guesser:
    delta: float
    risk: float
    """The chance of a bound above the true ε. Each way to guess takes an equal part of it."""

    def finding(self, scores: Scores, included: NDArray[np.bool_]) -> Finding:
        """Guess that the highest scores are in and the lowest out, and return the best bound."""
        canaries, ranked = len(scores), included[np.argsort(scores, kind="stable")]
        found = []
        for high, low in _counts(canaries):
            right = int(ranked[-high:].sum() + (~ranked[:low]).sum())
            found.append((self._bound(right, high + low, canaries), high + low, right))
        bound, guesses, right = max(found)
        return Finding(
            epsilon_lower_bound=bound,
            ceiling=self.ceiling(canaries),
            canaries=canaries,
            guesses=guesses,
            right=right,
        )

    def ceiling(self, canaries: int) -> float:
        return max(self._bound(n, n, canaries) for n in map(sum, _counts(canaries)))

    def _bound(self, right: int, guesses: int, canaries: int) -> float:
        confidence = 1 - self.risk / len(_SHARES)
        bound = epsilon_lower_bound(
            right, guesses=guesses, canaries=canaries, delta=self.delta, confidence=confidence
        )
        return math.floor(100 * bound) / 100


def _counts(canaries: int) -> list[tuple[int, int]]:
    return [(round(high * canaries), round(low * canaries)) for high, low in _SHARES]
