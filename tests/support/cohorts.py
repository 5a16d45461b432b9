"""Made-up cohorts with each kind of label, for a site's own measurements."""

import numpy as np

from rescind_learning.local.cohort import Cohort
from rescind_learning.spec.job_file import Spec

LABELS = {
    "auroc": {"column": "y", "classes": ["no", "yes"]},
    "accuracy": {"column": "y", "classes": ["a", "b", "c"]},
    "error": {"column": "y", "range": [0, 200]},
    "c_index": {
        "time": {"column": "days", "range": [0, 100], "steps": 4},
        "event": {"column": "y", "values": ["dead"]},
    },
}
FEATURES = 6


def spec_with(label, privacy=None, model="logistic", **data):
    table = {"features": {f"x{n}": {"range": [-1, 1]} for n in range(FEATURES)}, "blanks": "middle"}
    return Spec.model_validate(
        {
            "name": "made-up",
            "data": {"label": label} | (data or table),
            "model": {"kind": model},
            "privacy": privacy or {"epsilon": 2},
        }
    )


def data_with(label):
    return spec_with(label).data


def cohort_of(labels, inputs=None, owners=None):
    owners = np.arange(len(labels)) if owners is None else owners
    return Cohort(
        inputs=np.zeros((len(labels), 1), np.float32) if inputs is None else inputs,
        rows=np.arange(len(labels)),
        labels=labels,
        positions=owners / (owners.max() + 1),
    )


def true_outputs(metric, inputs):
    """Return the outputs of the model that the labels are drawn from. No additive one fits it."""
    score = (2 * inputs[:, :1] + 4 * inputs[:, 1:2] * inputs[:, 2:3]).astype(np.float64)
    slopes = {"auroc": [0, 1], "accuracy": [-1, 0, 1], "error": [0.1], "c_index": [1] * 4}
    return score * slopes[metric] - (metric == "c_index")


def drawn(metric, persons, seed=0):
    random = np.random.default_rng(seed)
    inputs = random.uniform(-1, 1, (persons, FEATURES)).astype(np.float32)
    outputs = true_outputs(metric, inputs)
    if metric == "error":
        labels = (outputs[:, 0] + 0.1 * random.normal(size=persons)).astype(np.float32)
    elif metric == "c_index":
        steps = random.exponential(1 / np.logaddexp(0, outputs[:, 0]))
        labels = np.column_stack([np.minimum(steps, 4) / 2 - 1, steps < 4]).astype(np.float32)
    else:
        labels = (outputs + random.gumbel(size=outputs.shape)).argmax(axis=1)
    return cohort_of(labels, inputs)
