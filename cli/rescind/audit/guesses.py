"""From an attack's scores to its guesses, and to the bound that they give."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rescind_ledger.accounting.lower_bound import epsilon_lower_bound

Scores = NDArray[np.float64]
"""One for each canary. A higher one says that it is more likely to be in the data."""

_SHARES = (0.86, 0.3, 0.08)
"""The shares of the canaries to guess about. Many guesses suit a large leak, and few a small."""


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
    """The chance of a bound above the true ε. Each number of guesses takes an equal part of it."""

    def finding(self, scores: Scores, included: NDArray[np.bool_]) -> Finding:
        """Guess that the highest scores are in and the lowest out, and return the best bound."""
        canaries, ranked = len(scores), included[np.argsort(scores, kind="stable")]
        found = []
        for share in _SHARES:
            each = _at_each_end(share, canaries)
            right = int(ranked[-each:].sum() + (~ranked[:each]).sum())
            found.append((self._bound(right, 2 * each, canaries), 2 * each, right))
        bound, guesses, right = max(found)
        return Finding(
            epsilon_lower_bound=bound,
            ceiling=self.ceiling(canaries),
            canaries=canaries,
            guesses=guesses,
            right=right,
        )

    def ceiling(self, canaries: int) -> float:
        counts = (2 * _at_each_end(share, canaries) for share in _SHARES)
        return max(self._bound(guesses, guesses, canaries) for guesses in counts)

    def _bound(self, right: int, guesses: int, canaries: int) -> float:
        confidence = 1 - self.risk / len(_SHARES)
        bound = epsilon_lower_bound(
            right, guesses=guesses, canaries=canaries, delta=self.delta, confidence=confidence
        )
        return math.floor(100 * bound) / 100


def _at_each_end(share: float, canaries: int) -> int:
    return math.ceil(share * canaries / 2)
