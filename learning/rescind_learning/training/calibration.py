"""The last steps of a training, which make the mean prediction match the observed rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_SHARE_OF_STEPS, _SHARE_OF_ROUNDS = 0.75, 0.05  # Of the last round; of rounds of one step.
_RATE, _STEPS_TO_HALVE = 3.0, 3
_DRIFT = 0.25  # About the most that the noise may move an intercept.
_USEFUL_NOISE = 0.05
_LEAST_NORM, _WIDEST_NORM = 3.0, 8.0  # Enough for any one row, and for nearly any person's rows.


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """Steps that move only the intercepts, and clip hardly anyone.

    Clipping shortens the gradients of a rare class most, so the model predicts it too seldom. These
    steps bring the mean prediction back to the observed rate. Each is a step of the mechanism.
    """

    learning_rates: Sequence[float]
    clip_norm: float


def calibration_in(round: int, rounds: int, *, steps: int, noise: float) -> Calibration | None:
    """Return a round's calibration, if it has one.

    `noise` is the deviation in a step's mean gradient, at a clip norm of 1.
    """
    if steps > 1:
        numbers = range(int(_SHARE_OF_STEPS * steps) * (round >= rounds - 1))
    elif round >= rounds:  # Further rounds of one step take turns.
        numbers = range(round % 2)
    else:
        done = round - rounds + int(_SHARE_OF_ROUNDS * rounds)
        numbers = range(max(0, done), done + 1)
    if not numbers:
        return None
    longest = _DRIFT / (noise * math.sqrt(_STEPS_TO_HALVE))  # The first rate times the clip norm.
    longest *= min(1, _USEFUL_NOISE / noise)  # With more, it would add more error than it removes.
    # The norm is widened only where the noise is far below what the rate allows.
    norm = min(_WIDEST_NORM, max(_LEAST_NORM, longest / (3 * _RATE)))
    rates = [min(_RATE, longest / norm) / (1 + number / _STEPS_TO_HALVE) for number in numbers]
    return Calibration(learning_rates=rates, clip_norm=norm)
