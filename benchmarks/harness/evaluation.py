"""An evaluation's two sums without a federation, on populations whose true figures are known."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rescind_core.quality import MOST_ROWS, Decision, Figures, Measure
from rescind_learning.analytics.evaluation.binning import ScoreSurvey
from rescind_learning.analytics.evaluation.layout import EvaluationLayout, Result
from rescind_learning.analytics.evaluation.metrics import sigmoid
from rescind_learning.data.persons import Examples, Persons, Rows
from rescind_learning.histograms import Vector
from rescind_learning.spec.job_file import Spec

LABELS = {
    "two": {"column": "y", "classes": ["no", "yes"]},
    "several": {"column": "y", "classes": list("abcd")},
    "number": {"column": "y", "range": [0, 200]},
    "survival": {
        "time": {"column": "t", "range": [0, 10]},
        "event": {"column": "y", "values": [1]},
    },
}
FEATURES = {"sex": {"categories": ["f", "m"]}, "age": {"range": [0, 100]}}


def spec_for(kind: str, **changes: object) -> Spec:
    data = {"person": "id", "label": LABELS[kind], "features": FEATURES}
    job = {"name": "e", "data": data, "model": {"kind": "additive"}, "privacy": {"epsilon": 2}}
    return Spec.model_validate(job | changes)


@dataclass
class Population:
    """Rows with a model's outputs in place of their inputs."""

    outputs: NDArray[Any]
    labels: NDArray[Any]
    owners: NDArray[np.intp] | None = None
    groups: dict[str, NDArray[Any]] | None = None

    @cached_property
    def persons(self) -> Persons:
        count = len(self.labels)
        rows = Rows(
            inputs=self.outputs,
            labels=self.labels,
            forget=np.zeros(count, bool),
            groups=self.groups or {},
        )
        owners = np.arange(count) if self.owners is None else self.owners
        return Persons(rows, owners, np.ones(count, bool))

    def sum(
        self,
        tally: Callable[[Examples], Vector],
        chosen: NDArray[np.intp] | None = None,
        most: int = MOST_ROWS,
    ) -> Vector:
        chosen = np.arange(len(self.persons)) if chosen is None else chosen
        return np.asarray(sum(map(tally, self.persons.rows_of(chosen, most=most))))

    def evaluate(
        self,
        spec: Spec,
        random: np.random.Generator,
        *,
        persons: int | None = None,
        noise: float = 0,
        decision: Decision | None = None,
    ) -> Result:
        """Return the result on a sample of so many persons, or on all."""
        chosen = None if persons is None else random.integers(len(self.persons), size=persons)
        survey, of_the_survey = ScoreSurvey(spec.data, noised=noise > 0), noise / math.sqrt(0.04)
        total = self.sum(
            lambda b: survey.tally(
                b.inputs[b.firsts].astype(float), b.weights_by_person.sum(axis=1)
            ),
            chosen,
        )
        total = total + of_the_survey * random.normal(size=survey.length)
        binning = survey.binning(total, of_the_survey, noise)
        layout = EvaluationLayout(spec, binning, noised=noise > 0)
        total = self.sum(
            lambda b: layout.tally(b.inputs.astype(float), b), chosen, binning.rows_read
        )
        total = total + noise * layout.sensitivity * random.normal(size=layout.length)
        return layout.result(total, noise, decision)


def population(
    kind: str,
    *,
    size: int = 100_000,
    centre: float = -2.3,
    spread: float = 0.8,
    slope: float = 1,
    shift: float = 0,
) -> Population:
    """The true log-odds are `slope` times the model's, plus `shift`."""
    random = np.random.default_rng(1)
    labels: NDArray[Any]
    scores = random.normal(centre, spread, size)
    groups = {"sex": random.integers(2, size=size) * 1.0, "age": random.uniform(-1, 1, size)}
    if kind == "two":
        outputs = np.column_stack([np.zeros(size), scores])
        labels = (random.random(size) < sigmoid(slope * scores + shift)).astype(np.int64)
    elif kind == "several":
        outputs = random.normal([1, 0, 0, -1], 2, (size, 4))
        labels = (outputs + random.gumbel(size=(size, 4))).argmax(axis=1)
    elif kind == "number":
        outputs = (scores[:, None] - centre) / 5 - 0.3
        labels = np.clip(outputs[:, 0] + random.laplace(0, 0.08, size), -1, 1)
    else:
        outputs = np.repeat(scores[:, None] - 1, 10, axis=1)
        event = random.exponential(1 / np.log1p(np.exp(outputs[:, 0])))
        end = np.minimum(10, random.uniform(2, 20, size))
        labels = np.column_stack([np.minimum(event, end) / 5 - 1, event < end])
    return Population(outputs, labels, groups=groups)


def single_figures(figures: Figures) -> dict[str, Measure]:
    """Return each figure that is a single number, and is not lost, by its name."""
    point = figures.operating_point
    found = {name: one for name, one in figures if isinstance(one, Measure)}
    others = {"recall": point.recall, "precision": point.precision} if point else {}
    others |= {f"recall of {name}": one for name, one in figures.recall.items()}
    return found | {name: one for name, one in others.items() if one}
