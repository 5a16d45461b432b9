"""The last steps of a training, which make the mean prediction match the observed rate."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """Steps that move only the intercepts, and clip hardly anyone.

    Clipping shortens the gradients of a rare class most, so the model predicts it too seldom. These
    steps bring the mean prediction back to the observed rate. Each is a step of the mechanism.
    """

    learning_rates: Sequence[float]
    clip_norm: float
