"""Defaults for the settings that a job leaves open. docs/reference/training.md has the reasons."""

from typing import NamedTuple

from rescind_learning.job.job import StepSize
from rescind_learning.spec.job_file import Spec


class Defaults(NamedTuple):
    sample_rate: float
    steps: int
    widest_clip_norm: float | None
    training: StepSize
    repair_sample_rate: float
    class_repair: StepSize
    person_repair: StepSize
    """The step for unlearning a whole silo. That for one person derives from the training step."""


def defaults_for(spec: Spec) -> Defaults:
    shallow, private = spec.model.kind in ("logistic", "mlp"), spec.privacy is not None
    if shallow:
        rate, drift, repair_drift, sample_rate = (2.0 if private else 1.0), 0.3, 0.3, 0.25
    else:
        rate, drift, repair_drift, sample_rate = (1.0 if private else 0.3), 0.12, 0.1, 0.1
    defaults = Defaults(
        sample_rate=sample_rate,
        steps=4 if private else 8,
        widest_clip_norm=None,
        training=StepSize(learning_rate=rate, drift=drift),
        repair_sample_rate=sample_rate,
        class_repair=StepSize(learning_rate=2 * rate if shallow else 1.0, drift=repair_drift),
        person_repair=StepSize(learning_rate=rate / 4, drift=repair_drift / 4),
    )
    if spec.noise == "central":  # Its steps have no noise, and clip the batch as a whole.
        return defaults._replace(steps=8, training=StepSize(learning_rate=rate / 4, drift=drift))
    if shallow and private and spec.data.features:
        if spec.refresh:  # Each training has more noise, which shorter steps average out better.
            defaults = defaults._replace(training=StepSize(learning_rate=rate, drift=0.2))
        # Rare categories are learnt slowly, so a table takes many steps.
        return defaults._replace(sample_rate=0.1, steps=20, widest_clip_norm=4.0)
    if not shallow and spec.model.kind != "cnn":  # Large models: more steps, in smaller batches.
        return defaults._replace(sample_rate=0.05 if private else 0.02, steps=10)
    return defaults
