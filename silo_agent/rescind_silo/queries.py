"""The vector that each kind of task asks for, with its noise added. Only the gate runs these."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rescind_crypto.mechanism import Purpose
from rescind_learning import losses, metrics, newton, ranking
from rescind_learning.dp_sgd import LocalTraining
from rescind_learning.methods import Loss
from rescind_learning.models import build_network, first_weights
from rescind_learning.persons import Examples, Persons
from rescind_silo.assignment import Assignment
from rescind_silo.permit import Permit

Vector = NDArray[np.float64]


class Query(Protocol):
    """Building one parses all that the coordinator sent. Only `answer` sees data."""

    length: int

    def answer(self, persons: Persons) -> Vector: ...


class SizeQuery:
    length = 1

    def __init__(self, permit: Permit) -> None:
        self._mechanism = permit.recipe.mechanism

    def answer(self, persons: Persons) -> Vector:
        noised = self._mechanism.add_noise(np.array([float(len(persons))]), sensitivity=1.0)
        # A size lost in the noise must not become a denominator near zero.
        return np.rint(np.maximum(noised, max(1.0, self._mechanism.noise_multiplier)))


class ModelTask:
    """A task on a model, with the weights that it names."""

    def __init__(self, assignment: Assignment, permit: Permit, own_size: int) -> None:
        job, weights, erasure = permit.job, assignment.weights, assignment.erasure
        self.recipe, self.access, self.own_size = permit.recipe, permit.access, own_size
        self.mechanism, self._run = self.recipe.mechanism, assignment.run
        shards = 1 if self.recipe.is_lesson else job.plan.shards
        self.network = build_network(job.spec.model, job.spec.data, shards)
        self.base = self.current = self.network.parse(weights[assignment.task.model])
        self.places: NDArray[np.intp] | None = None
        if erasure and erasure.base:
            self.current = self.network.parse(weights[erasure.base])
        if erasure and erasure.adapter.values:
            named = erasure.adapter
            adapter = job.adapter(self.network, named.layers, self._run, dense=named.dense)
            self.places = None if adapter.is_dense else adapter.places
            self.current = adapter.merge(self.current, adapter.parse(weights[named.values]))

    @property
    def targets(self) -> losses.Targets:
        job, network = self.recipe.job, self.network
        match self.recipe.loss:
            case Loss.RULE_OUT | Loss.FEDQUIT:
                return losses.forgetting(network, self.base, job.outputs_of(self.access.classes))
            case Loss.SCRUB:
                return losses.scrub(network, self.base)
            case Loss.BAD_TEACHER:
                return losses.bad_teacher(network, self.base, first_weights(network, self._run))
        return losses.true_labels

    def sample(self, persons: Persons) -> Examples:
        return persons.one_row_each(self.mechanism.sample(len(persons)))

    def noised(self, tally: metrics.Tally) -> Vector:
        return self.mechanism.add_noise(tally.counts, sensitivity=tally.sensitivity)


class UpdateQuery:
    """A round of FedAvg, over the model or over an adapter, weighted by the released sizes."""

    def __init__(self, task: ModelTask) -> None:
        self._task = task
        self.length = task.network.size if task.places is None else len(task.places)

    def answer(self, persons: Persons) -> Vector:
        task, recipe = self._task, self._task.recipe
        if task.access.only_forgotten and not task.access.forgets:
            return np.zeros(self.length)  # No request is this silo's, whatever its data holds.
        training = LocalTraining(
            network=task.network,
            mechanism=task.mechanism,
            clip_norm=recipe.job.plan.clip_norm,
            learning_rate=recipe.learning_rate,
            public_size=recipe.cohort_size(task.own_size),
            targets=task.targets,
            trained=task.places,
        )
        update = training.update(task.current, persons)
        update *= task.own_size / recipe.total_size
        return update


class NewtonQuery:
    def __init__(self, task: ModelTask) -> None:
        self._task = task
        self.length = newton.length(task.network)

    def answer(self, persons: Persons) -> Vector:
        task = self._task
        return newton.noised_sums(task.network, task.base, persons, task.mechanism)


class RankingQuery:
    def __init__(self, task: ModelTask) -> None:
        self._task = task
        self.length = len(task.network.layers)

    def answer(self, persons: Persons) -> Vector:
        task = self._task
        return ranking.layer_scores(task.network, task.base, persons, task.targets, task.mechanism)


class EvaluationQuery:
    def __init__(self, task: ModelTask) -> None:
        self._task = task
        self._bins = task.recipe.score_bins
        self.length = metrics.quality_length(self._bins)

    def answer(self, persons: Persons) -> Vector:
        task, batch = self._task, self._task.sample(persons)
        logits = task.network.logits(task.base, batch.inputs)
        return task.noised(metrics.quality_tally(logits, batch, self._bins))


class CheckQuery:
    length = metrics.CHECK_LENGTH

    def __init__(self, task: ModelTask) -> None:
        self._task = task

    def answer(self, persons: Persons) -> Vector:
        task, batch = self._task, self._task.sample(persons)
        before, after = (task.network.logits(w, batch.inputs) for w in (task.base, task.current))
        return task.noised(metrics.check_tally(before, after, batch))


def query_for(assignment: Assignment, permit: Permit) -> Query:
    """Parse the weights that the task names. It reads no data."""
    if permit.own_size is None:
        return SizeQuery(permit)
    task = ModelTask(assignment, permit, permit.own_size)
    match assignment.purpose:
        case Purpose.EVALUATION:
            return EvaluationQuery(task)
        case Purpose.RANKING:
            return RankingQuery(task)
        case Purpose.CHECK:
            return CheckQuery(task)
    return NewtonQuery(task) if assignment.loss is Loss.NEWTON else UpdateQuery(task)
