"""Defaults for the settings that a job leaves open. docs/reference/training.md has the reasons."""

from typing import NamedTuple

from rescind_learning.job.job import StepSize
from rescind_learning.spec.job_file import Spec


class Defaults(NamedTuple):
    sample_rate: float
    steps: int
    training: StepSize
    repair_sample_rate: float
    class_repair: StepSize
    person_repair: StepSize
    """The step for unlearning a whole silo. That for one person derives from the training step."""
    clip_norm: float = 1.0
    widest_clip_norm: float | None = None
    steady_rate: float = 0.5
    momentum: float = 0.8
    averaged: float = 0.5
    recovery: StepSize | None = None
    """The step after a subtraction. Without it, that derives from the step for a class."""
    density: float | None = None
    """The adapter's share of the weights, if it is not the usual one."""


def defaults_for(spec: Spec) -> Defaults:
    model, private = spec.model, spec.privacy is not None
    defaults = _for_any_dense_model(private) if model.is_dense else _for_any_deep_model(private)
    if spec.data.features and model.has_scaling(spec.data):
        defaults = defaults._replace(steps=20, clip_norm=2.0, training=StepSize(learning_rate=1.2))
        if private:
            step = StepSize(learning_rate=3.0, drift=0.2, is_smooth=True)
            defaults = defaults._replace(
                training=step, widest_clip_norm=6.0, steady_rate=1.2, averaged=1.0
            )
    elif model.is_dense and spec.data.features and private:
        defaults = defaults._replace(steps=20, widest_clip_norm=4.0)
    elif model.has_scaling(spec.data):  # One layer, on the features of fixed ones.
        rate = 50.0 if spec.noise == "distributed" else 20.0  # That has half as many steps.
        defaults = defaults._replace(
            sample_rate=0.1,
            steps=20,
            training=StepSize(learning_rate=rate, drift=0.55),
            class_repair=StepSize(learning_rate=20.0, drift=0.55),
            person_repair=StepSize(learning_rate=5.0, drift=0.14),
        )
    elif model.kind == "cnn":
        defaults = defaults._replace(
            sample_rate=0.05,
            steps=20,
            training=StepSize(learning_rate=4.0 if private else 0.3, drift=0.12),
        )
    if spec.data.image and (model.is_dense or model.kind == "cnn"):
        recovery = StepSize(learning_rate=30.0 if private else 3.0, drift=0.4)
        defaults = defaults._replace(recovery=recovery)
    elif model.kind == "scattering":  # It has no other layer that could make up for a weight.
        recovery = StepSize(learning_rate=40.0)
        defaults = defaults._replace(density=0.3, recovery=None if private else recovery)
    if spec.noise == "central":  # Its steps have no noise, and clip the batch as a whole.
        rate = min(defaults.training.learning_rate, 2.0) / 4
        return defaults._replace(
            sample_rate=defaults.repair_sample_rate,
            steps=8,
            widest_clip_norm=None,
            training=defaults.training.model_copy(update={"learning_rate": rate}),
        )
    return defaults


def _for_any_dense_model(private: bool) -> Defaults:
    rate = 2.0 if private else 1.0
    return Defaults(
        sample_rate=0.1,
        steps=10 if private else 20,
        training=StepSize(learning_rate=rate, drift=0.3),
        repair_sample_rate=0.25,
        class_repair=StepSize(learning_rate=2 * rate, drift=0.3),
        person_repair=StepSize(learning_rate=rate / 4, drift=0.075),
    )


def _for_any_deep_model(private: bool) -> Defaults:
    rate = 1.0 if private else 0.3
    return Defaults(
        sample_rate=0.05 if private else 0.02,
        steps=10,
        training=StepSize(learning_rate=rate, drift=0.12),
        repair_sample_rate=0.1,
        class_repair=StepSize(learning_rate=1.0, drift=0.1),
        person_repair=StepSize(learning_rate=rate / 4, drift=0.025),
    )
