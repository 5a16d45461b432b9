"""A job as silos approve it: spec, roster, threshold and plan, under one digest."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, Protocol, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from rescind_core.errors import ProtocolError
from rescind_core.kinds.methods import Loss
from rescind_core.kinds.tasks import TASKS, Purpose
from rescind_core.schema import Document, Hex32
from rescind_crypto.hashing import bind
from rescind_crypto.identity import PublicIdentity
from rescind_crypto.mechanism import Allowance, Bound, Mechanism
from rescind_crypto.secagg import threshold
from rescind_crypto.secagg.attempt.terms import Terms
from rescind_learning.formats import format2
from rescind_learning.models.layout import Layout
from rescind_learning.spec.cells import fold
from rescind_learning.spec.fields import Count, Magnitude, Text
from rescind_learning.spec.job_file import Spec
from rescind_learning.unlearning.fused.adapter import Adapter
from rescind_learning.unlearning.sisa import Sharding


def task_digest(job_digest: str, task: bytes) -> bytes:
    """Name one attempt at one task. Masks, signatures and charges all cover this."""
    return bind("task", job_digest.encode(), task)


def sample_size(spec: Spec, silos: int) -> int:
    """Return how many silos take part in a round of training: at least three, if there are."""
    return min(silos, max(3, math.ceil(round((spec.training.silo_share or 1) * silos, 6))))


def sample_threshold(spec: Spec, silos: int, of_all: int) -> int:
    """A threshold that the job names holds for a sample too, as far as the sample goes."""
    if (size := sample_size(spec, silos)) == silos:
        return of_all
    return min(size, spec.threshold or threshold.default_threshold(size))


class NamedClass(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def column(self) -> str: ...


class StepSize(Document):
    learning_rate: Magnitude
    drift: Magnitude | None = None
    """If set, the rate is lowered until all the rounds' noise moves a weight by only this much."""

    def faster(self, factor: float) -> "StepSize":
        """The noise stays within the same drift."""
        return self.model_copy(update={"learning_rate": factor * self.learning_rate})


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
    """For FUSED on all the persons of a silo. Single persons' steps follow from training's."""
    class_repair_step: StepSize
    adapter_layers: Count
    adapter_weights: int = Field(ge=1)
    shards: int = Field(default=1, ge=1, le=64)
    slices: int = Field(default=1, ge=1, le=16)
    widest_clip_norm: Magnitude | None = None
    """If set, the clip norm grows up to this where the released sizes leave room for its noise."""
    unnoised_steps: Mechanism | None = None
    update_norm: Magnitude | None = None
    """With central noise: how a silo trains, and the norm to which it then cuts its update."""


class Job(Document):
    format: Literal[1, 3] = 3
    """A job of format 1 has no inputs for blanks. Format 2 left the document as it was."""
    spec: Spec
    dataset: Text
    """The name under which every silo has registered its data."""
    coordinator: Hex32
    roster: dict[str, Hex32]
    """Each silo's identity key."""
    threshold: int
    plan: Plan
    seed: Hex32 | None = None
    """Gives the first weights, and nothing else. A job of release 0.1.0 has none."""
    start: Hex32 | None = None
    """The digest of the first weights, for a model whose seed does not give them."""

    @field_validator("spec")
    @classmethod
    def _read_in_its_format(cls, spec: Spec, info: ValidationInfo) -> Spec:
        return _in_format(spec, info.data.get("format", 3))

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
        sharded = self.spec.erasure.sharded
        if sharded != (self.plan.shards > 1) or (sharded and self.seed is None):
            raise ValueError("the plan's shards are not the spec's")
        if self.plan.slices > (self.plan.rounds if sharded else 1):
            raise ValueError("the plan has too many slices")
        size = self.plan.allowances.get(Purpose.SIZE)
        if not size or size.mechanism != Mechanism(
            noise_multiplier=size.mechanism.noise_multiplier
        ):
            raise ValueError("the plan lacks a plain count of the dataset's size")
        if self.spec.model.has_start != bool(self.start):
            raise ValueError("the job's start is not its model's")
        return self

    @model_validator(mode="after")
    def _noise_is_the_specs(self) -> Self:
        """Only training may rely on others. Every other query carries the silo's full noise."""
        plan, colluders = self.plan, self.spec.colluders
        for purpose, allowance in plan.allowances.items():
            mode = allowance.mechanism.noise_mode, allowance.mechanism.colluders
            if mode != ((self.spec.noise, colluders) if TASKS[purpose].trains else ("local", 0)):
                raise ValueError("the plan's noise is not the spec's")
        if (self.spec.noise == "central") != bool(plan.unnoised_steps and plan.update_norm):
            raise ValueError("the plan's noise is not the spec's")
        if colluders > threshold.tolerated_colluders(self.sample_size, self.sample_threshold):
            raise ValueError("the threshold is too low for the colluders")
        return self

    @property
    def identities(self) -> dict[str, PublicIdentity]:
        return {name: PublicIdentity(key) for name, key in self.roster.items()}

    def is_for(self, spec: Spec, silos: Collection[str]) -> bool:
        return not self.differences(spec) and self.roster.keys() == set(silos)

    def differences(self, spec: Spec) -> list[str]:
        """Return the keys in which a job file differs from the one that this job was made from."""
        given = _in_format(spec, self.format)
        return [key for key, value in given if value != getattr(self.spec, key)]

    def outputs_of(self, erased: Iterable[NamedClass]) -> list[int]:
        """A class of another column is none of this job's, whatever its name."""
        data = self.spec.data
        names = {one.name for one in erased if fold(one.column) == fold(data.label_column)}
        return [output for output, name in enumerate(data.label.classes) if name in names]

    def mechanism(self, purpose: Purpose) -> Mechanism:
        return self.plan.allowances[purpose].mechanism

    def has_controls(self, purpose: Purpose) -> bool:
        return TASKS[purpose].trains and self.spec.training.strategy == "scaffold"

    def quorum(self, purpose: Purpose) -> int:
        """A running total and a control hold earlier updates. A sum of those that lacked one silo
        would disclose that silo's.
        """
        needs_all = purpose is Purpose.SUBTRACTION or self.has_controls(purpose)
        return max(2, len(self.roster)) if needs_all else self.threshold

    def terms(self, task: bytes, purpose: Purpose, length: int) -> Terms:
        quorum = self.quorum(purpose)
        return Terms(task=task, roster=self.identities, threshold=quorum, length=length)

    def without(self, departed: Collection[str]) -> "Job":
        """A departure makes a new roster and threshold. Below two silos, no sum can run."""
        if not departed:
            return self
        roster = {silo: key for silo, key in self.roster.items() if silo not in departed}
        needed = min(len(roster), self.spec.threshold or threshold.default_threshold(len(roster)))
        return self.model_copy(update={"roster": roster, "threshold": max(2, needed)})

    @property
    def sample_size(self) -> int:
        return sample_size(self.spec, len(self.roster))

    @property
    def sample_threshold(self) -> int:
        return sample_threshold(self.spec, len(self.roster), self.threshold)

    def among(self, sample: Collection[str]) -> "Job":
        """Return the job as one round's sample of the silos runs it. No sample means all."""
        if not sample:
            return self
        roster = {silo: key for silo, key in self.roster.items() if silo in sample}
        if not len(roster) == len(sample) == self.sample_size:
            raise ProtocolError("the round's silos are no sample of the roster")
        return self.model_copy(update={"roster": roster, "threshold": self.sample_threshold})

    def rounds_of(self, loss: Loss) -> int:
        """What first sets the model back, and must then recover, takes the rounds of two runs."""
        one_run = loss in (Loss.RETAIN, Loss.OVERWRITE, Loss.RULE_OUT)
        return self.plan.repair_rounds * (1 if one_run else 2)

    def adapter(
        self, network: Layout, layers: Sequence[str], seed: bytes, *, dense: bool
    ) -> Adapter:
        return Adapter(network, layers, seed, network.size if dense else self.plan.adapter_weights)

    @property
    def sharding(self) -> Sharding:
        plan, start = self.plan, self.spec.data.holdout
        return Sharding(shards=plan.shards, slices=plan.slices, rounds=plan.rounds, start=start)

    @property
    def keeps_totals(self) -> bool:
        """Say whether silos keep the running totals that a subtraction needs."""
        return self.seed is not None and self.spec.is_a_sum_of_updates


def _in_format(spec: Spec, format: int) -> Spec:
    return spec.model_copy(update={"data": format2.without_blank_inputs(spec.data, format)})
