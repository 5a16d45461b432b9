"""A lower bound on ε from guesses about canaries (Steinke, Nasr and Jagielski, NeurIPS 2023).

Each canary is put in the data by the toss of a fair coin. An attack then guesses for some of them
whether they are in. Under ε-DP, no guess is right with a chance above e^ε / (1 + e^ε), so many
right guesses rule a small ε out. The number of guesses must be fixed before the attack.
"""

import math

import numpy as np

_LARGEST, _PRECISION = 32.0, 1e-4


def chance_of(right: int, *, guesses: int, canaries: int, epsilon: float, delta: float) -> float:
    """Return the highest chance that (ε, δ)-DP leaves for this many right guesses, or more.

    This is Corollary 5.4 of the paper.
    """
    counts = np.arange(guesses + 1)
    ways = np.append(0, np.cumsum(np.log((guesses - counts[:-1]) / counts[1:])))
    chances = np.exp(ways + counts * epsilon - guesses * math.log1p(math.exp(epsilon)))
    # δ can lift an outcome that falls short, and the more of them the less they fall short by.
    short_by = np.cumsum(chances[:right][::-1]) / counts[1 : right + 1]
    return min(1.0, float(chances[right:].sum() + 2 * canaries * delta * short_by.max(initial=0)))


def epsilon_lower_bound(
    right: int, *, guesses: int, canaries: int, delta: float, confidence: float
) -> float:
    """Return the largest ε that this many right guesses rule out, or 0 if they rule out none."""
    low, high = 0.0, _LARGEST
    while high - low > _PRECISION:
        middle = (low + high) / 2
        chance = chance_of(right, guesses=guesses, canaries=canaries, epsilon=middle, delta=delta)
        low, high = (middle, high) if chance < 1 - confidence else (low, middle)
    return low
