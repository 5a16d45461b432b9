"""A label that is a time to an event, which some rows' follow-up ends without.

The model gives the log-odds of the event in each step of a time grid, for someone who has got that
far: discrete-time hazards (Cox, 1972). Each row then has a loss of its own. Cox's partial
likelihood compares rows with each other, and so cannot be clipped by person.
"""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rescind_learning.labels.base import (
    BEYOND,
    Array,
    LabelColumn,
    LabelKind,
    Labels,
    LabelScaling,
)
from rescind_learning.spec.axis import Axis
from rescind_learning.spec.data_spec import Event, Time

if TYPE_CHECKING:
    import torch

_ROUNDING = 1e-4  # Keeps a time at a step's end in that step, despite float32.


class Survival(LabelKind):
    """A row's label is its time, scaled to [−1, 1], and 1 for an event or 0 for none."""

    answer_name = "survival"

    def __init__(self, time: Time, event: Event) -> None:
        self.outputs = self.time_steps = time.steps
        self.times: list[float] = np.linspace(*time.range, time.steps + 1)[1:].tolist()
        """The end of each step."""
        self.columns = {
            time.column: LabelColumn(Axis(*time.range), is_follow_up=True),
            event.column: LabelColumn(
                groups={"no event": event.censored or (), "event": event.values},
                others=None if event.censored else 0,
            ),
        }
        self.description = (
            f"survival without the event {' or '.join(event.values)}, in {time.steps} steps of "
            f"{time.column} up to {time.range[1]:g}"
        )

    def steps_followed(self, labels: Array) -> Array:
        """Return each row's time, in steps."""
        steps: Array = (labels[:, 0] + 1) * (self.time_steps / 2)
        return steps

    def last_steps(self, labels: Array, maths: ModuleType) -> Array:
        """Return the number of the step in which each row's follow-up ended."""
        steps = maths.ceil(self.steps_followed(labels) - _ROUNDING) - 1
        last: Array = maths.clip(steps, 0, self.time_steps - 1)
        return last

    def steps_survived(self, labels: Labels, finer: int = 1) -> NDArray[np.float64]:
        """Return the whole steps before each row's event, on a grid that is so many times finer.

        A follow-up without the event counts up to the nearest point of that grid.
        """
        followed = self.steps_followed(labels).astype(np.float64)
        before = np.ceil(finer * (followed - _ROUNDING)).clip(1, finer * self.time_steps) - 1
        return np.where(labels[:, 1], before, np.rint(finer * followed))

    def moments(self, labels: Labels, bins: int) -> NDArray[np.float64]:
        """Return the event, and the fraction of the grid for which the row was followed."""
        both = np.column_stack([labels[:, 1], (labels[:, 0] + 1) / 2])
        return np.asarray(both, np.float64) / float(np.sqrt(2))

    def scaling(self, means: NDArray[np.float64] | None, deviation: float) -> LabelScaling:
        """Begin at the mean hazard, and weigh the loss up where events are rare."""
        events, followed = 0.3, 0.7
        if means is not None:
            trust = 1 / (1 + (8 * deviation) ** 2)
            guess = trust * math.sqrt(2) * means + (1 - trust) * np.array([events, followed])
            events, followed = guess.clip(0.002, 1).tolist()
        odds = events / (followed * self.time_steps)
        return LabelScaling(centre=math.log(odds), weight=math.sqrt(0.5 / max(events, 0.125)))

    def encode(self, cells: Sequence[NDArray[np.float32]]) -> Labels:
        time, event = cells
        return np.column_stack([np.minimum(time, 1), event * (time != BEYOND)])

    def is_present(self, labels: Labels) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(labels).any(axis=1))

    def made_up(self, rows: int) -> Labels:
        return np.column_stack([np.cos(np.arange(rows)), np.arange(rows) % 2]).astype(np.float32)

    def losses(self, outputs: "torch.Tensor", targets: "torch.Tensor") -> "torch.Tensor":
        """The negative log-likelihood. A target is a label, or comes from `as_targets`."""
        import torch

        if targets.shape[1] == 2:
            steps = torch.arange(self.time_steps, device=targets.device)
            at_risk, events = self._by_step(targets, steps, torch)
        else:
            at_risk, events = targets.chunk(2, dim=1)
        return (at_risk * (torch.nn.functional.softplus(outputs) - events * outputs)).sum(dim=1)

    def as_targets(self, outputs: "torch.Tensor") -> "torch.Tensor":
        """Return the chance of reaching each step, and then its hazard."""
        import torch

        at_risk = torch.nn.functional.pad(_survival(outputs, torch)[:, :-1], (1, 0), value=1)
        return torch.cat([at_risk, outputs.sigmoid()], dim=1)

    def average(self, votes: Array, maths: ModuleType) -> Array:
        mean: Array = maths.mean(votes, axis=0)
        return mean

    def answers(self, outputs: Array, maths: ModuleType) -> Array:
        """Return the risk, which is 1 minus the mean survival, and then the survival by step."""
        survival = _survival(outputs, maths)
        risk = 1 - maths.mean(survival, axis=1, keepdims=True)
        answers: Array = maths.concatenate([risk, survival], axis=1)
        return answers

    def predictions(self, answers: NDArray[np.float64]) -> list[float]:
        risks: list[float] = answers[:, 0].tolist()
        return risks

    def _by_step(self, labels: Array, steps: Array, maths: ModuleType) -> tuple[Array, Array]:
        """Return for each step how much of it the row was at risk, and whether it had the event."""
        followed, event = self.steps_followed(labels)[:, None], labels[:, 1:]
        events = event * (steps == self.last_steps(labels, maths)[:, None])
        return maths.maximum(maths.clip(followed - steps, 0, 1), events), events


def _survival(outputs: Array, maths: ModuleType) -> Array:
    hazards = maths.logaddexp(maths.zeros_like(outputs), outputs)
    survival: Array = maths.exp(-maths.cumsum(hazards, 1))
    return survival
