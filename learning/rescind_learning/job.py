"""A job as silos approve it: spec, roster, threshold and plan, under one digest."""

import math
from collections.abc import Collection
from typing import Literal, Self

from pydantic import Field, model_validator

from rescind_crypto import threshold
from rescind_crypto.attempt.terms import Terms
from rescind_crypto.fixed_point import FixedPoint
from rescind_crypto.hashing import bind
from rescind_crypto.identity import PublicIdentity
from rescind_crypto.mechanism import Allowance, Bound, Mechanism, Purpose
from rescind_crypto.schema import Document, Hex32
from rescind_learning import metrics
from rescind_learning.spec import Count, Magnitude, Spec, Text

_MOST_PERSONS = 2**24


def task_digest(job_digest: str, task: bytes) -> bytes:
    """Name one attempt at one task. Masks, signatures and charges all cover this."""
    return bind("task", job_digest.encode(), task)


class StepSize(Document):
    learning_rate: Magnitude
    drift: Magnitude | None = None
    """If set, the rate is lowered until all the rounds' noise moves a weight by only this much."""


class Plan(Document):
    """Every setting that the spec left open, and the noise that fits its ε."""

    bound: Bound | None
    allowances: dict[Purpose, Allowance]
    clip_norm: Magnitude
    rounds: Count
    training_step: StepSize
    erasure_runs: Count
    repair_rounds: Count
    person_repair_step: StepSize
    class_repair_step: StepSize
    adapter_layers: Count
    adapter_weights: int = Field(ge=1)


class Job(Document):
    format: Literal[1] = 1
    spec: Spec
    dataset: Text
    """The name under which every silo has registered its data."""
    coordinator: Hex32
    roster: dict[str, Hex32]
    """Each silo's identity key."""
    threshold: int
    plan: Plan

    @model_validator(mode="after")
    def _plan_keeps_the_spec(self) -> Self:
        if not threshold.is_safe(len(self.roster), self.threshold):
            raise ValueError("the threshold is unsafe for the roster")
        if len(set(self.roster.values())) != len(self.roster):
            raise ValueError("one identity stands twice in the roster")
        privacy, bound = self.spec.privacy, self.plan.bound
        if (privacy and (privacy.epsilon, privacy.delta)) != (
            bound and (bound.epsilon, bound.delta)
        ):
            raise ValueError("the plan's bound is not the spec's")
        size = self.plan.allowances.get(Purpose.SIZE)
        if not size or size.mechanism != Mechanism(
            noise_multiplier=size.mechanism.noise_multiplier
        ):
            raise ValueError("the plan lacks a plain count of the dataset's size")
        return self

    @property
    def identities(self) -> dict[str, PublicIdentity]:
        return {name: PublicIdentity(key) for name, key in self.roster.items()}

    def is_for(self, spec: Spec, silos: Collection[str]) -> bool:
        return self.spec == spec and self.roster.keys() == set(silos)

    def outputs_of(self, classes: Collection[str]) -> list[int]:
        return [
            output for output, name in enumerate(self.spec.data.label.classes) if name in classes
        ]

    def mechanism(self, purpose: Purpose) -> Mechanism:
        return self.plan.allowances[purpose].mechanism

    def terms(self, task: bytes, length: int) -> Terms:
        return Terms(task=task, roster=self.identities, threshold=self.threshold, length=length)

    def cohort_size(self, purpose: Purpose, size: int) -> float:
        """Return how many of `size` persons a purpose reads, on average."""
        start, end = self.mechanism(purpose).cohort
        return size * (end - start)

    def learning_rate(self, purpose: Purpose, total_size: int, *, forgetting: bool) -> float:
        """Derive the step size from public figures alone, so that every silo gets the same."""
        plan, mechanism = self.plan, self.mechanism(purpose)
        if purpose is Purpose.TRAINING:
            step, rounds = plan.training_step, plan.rounds
        else:
            step = plan.class_repair_step if forgetting else plan.person_repair_step
            rounds = plan.repair_rounds
        draws = rounds * mechanism.steps * len(self.roster)
        noise = mechanism.noise_multiplier * plan.clip_norm * math.sqrt(draws)
        if step.drift is None or noise == 0:
            return step.learning_rate
        return min(step.learning_rate, step.drift * self._batch(purpose, total_size) / noise)

    def grid(self, purpose: Purpose, total_size: int) -> FixedPoint:
        """Return a grid with room for any value that a silo can honestly reach.

        Each silo works it out itself. Otherwise a coordinator could narrow the grid, and read a
        silo's values from its refusals.
        """
        mechanism, plan = self.mechanism(purpose), self.plan
        if purpose not in (Purpose.TRAINING, Purpose.REPAIR):
            limit = _MOST_PERSONS + 16 * mechanism.noise_multiplier
        else:
            rate = max(self.learning_rate(purpose, total_size, forgetting=f) for f in (True, False))
            # Sixteen times the expected batch, and sixteen deviations of the noise.
            spread = (mechanism.noise_multiplier + 1) / self._batch(purpose, total_size)
            limit = rate * plan.clip_norm * mechanism.steps * 16 * (1 + spread)
        return FixedPoint(limit=limit, parties=len(self.roster))

    def score_bins(self, total_size: int) -> int:
        noise = self.mechanism(Purpose.EVALUATION).noise_multiplier
        return metrics.score_bins(
            classes=len(self.spec.data.label.classes),
            persons=self.cohort_size(Purpose.EVALUATION, total_size),
            noise=noise * math.sqrt(len(self.roster)),
        )

    def _batch(self, purpose: Purpose, total_size: int) -> float:
        return self.mechanism(purpose).sample_rate * self.cohort_size(purpose, total_size)
