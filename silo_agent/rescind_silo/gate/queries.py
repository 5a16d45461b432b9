"""The vector that each kind of task asks for, with its noise added. Only the gate runs these."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rescind_core.kinds.methods import Loss
from rescind_core.kinds.tasks import Purpose
from rescind_crypto.mechanism import Mechanism
from rescind_learning.analytics import metrics
from rescind_learning.analytics.statistics import StatisticsLayout
from rescind_learning.data.persons import Examples, Persons
from rescind_learning.models import blanks
from rescind_learning.models.factory import first_weights
from rescind_learning.models.network import Network
from rescind_learning.training import losses
from rescind_learning.training.dp_sgd import LocalTraining, clipped
from rescind_learning.unlearning import newton
from rescind_learning.unlearning.fused import ranking
from rescind_silo.gate import trials
from rescind_silo.gate.scaffold import Workshop
from rescind_silo.gate.validation import Permit
from rescind_silo.rules.task import Assignment

Vector = NDArray[np.float64]


class Query(Protocol):
    """Building one parses all that the coordinator sent. Only `answer` sees data."""

    length: int

    def answer(self, persons: Persons) -> Vector: ...


class SizeQuery:
    length = 1

    def __init__(self, permit: Permit) -> None:
        self._mechanism = permit.params.mechanism

    def answer(self, persons: Persons) -> Vector:
        noised = self._mechanism.add_noise(np.array([float(len(persons))]), sensitivity=1.0)
        # A size lost in the noise must not become a denominator near zero.
        return np.rint(np.maximum(noised, max(1.0, self._mechanism.noise_multiplier)))


class StatisticsQuery:
    def __init__(self, permit: Permit) -> None:
        self._mechanism, self._census = permit.params.mechanism, StatisticsLayout(permit.job.spec)
        self.length = self._census.length

    def answer(self, persons: Persons) -> Vector:
        census = self._census
        return _counted(persons, self._mechanism, census.tally, self.length, census.sensitivity)


class ModelTask:
    """A task on a model, with the weights that it names."""

    def __init__(self, assignment: Assignment, permit: Permit, workshop: Workshop) -> None:
        job, weights, erasure = permit.job, assignment.weights, assignment.erasure
        self.assignment, self.permit, self.workshop = assignment, permit, workshop
        self.params, self.access = permit.params, permit.access
        self.mechanism, self._run = self.params.mechanism, assignment.run
        self._shards = 1 if self.params.is_lesson else job.plan.shards
        self.outline = workshop.state_dir.outline(job, self._shards)
        self.base = self.current = self.outline.parse(weights[assignment.task.model])
        self.places: NDArray[np.intp] | None = None
        if erasure and erasure.base:
            self.current = self.outline.parse(weights[erasure.base])
        if erasure and erasure.adapter.values:
            named = erasure.adapter
            adapter = job.adapter(self.outline, named.layers, self._run, dense=named.dense)
            self.places = None if adapter.is_dense else adapter.places
            self.current = adapter.merge(self.current, adapter.parse(weights[named.values]))

    @cached_property
    def network(self) -> Network:
        return self.workshop.state_dir.network(self.params.job, self._shards)

    @property
    def targets(self) -> losses.Targets:
        job, network = self.params.job, self.network
        match self.params.loss:
            case Loss.RULE_OUT | Loss.FEDQUIT:
                return losses.forgetting(network, self.base, job.outputs_of(self.access.classes))
            case Loss.SCRUB:
                return losses.scrub(network, self.base)
            case Loss.BAD_TEACHER:
                return losses.bad_teacher(network, self.base, first_weights(network, self._run))
        return losses.true_labels

    def try_model(self) -> None:
        """Refuse the task unless the model works on made-up rows, here and with these weights."""
        spec, places = self.params.job.spec, None if self.params.continues_training else self.places
        with trials.refusing_if_it_fails():
            self.workshop.require_reproducible(self.assignment.job_digest, spec)
            trials.try_made_up_rows(spec, self.network, self.current, places)


class TriedQuery:
    """A query on a model that is tried before and after it, as a device may fail at any time."""

    def __init__(self, task: ModelTask, query: Query) -> None:
        self._task, self._query, self.length = task, query, query.length
        task.try_model()

    def answer(self, persons: Persons) -> Vector:
        try:
            return self._query.answer(persons)
        finally:
            self._task.try_model()


class UpdateQuery:
    """A round of FedAvg, over the model or over an adapter, weighted by the released sizes."""

    def __init__(self, task: ModelTask, own_size: int) -> None:
        self._task, self._own_size = task, own_size
        self.length = task.outline.size if task.places is None else len(task.places)
        self._share = task.params.share(self.length)
        self._correction = task.workshop.correction(task.assignment, task.permit)

    def answer(self, persons: Persons) -> Vector:
        task, params, plan = self._task, self._task.params, self._task.params.job.plan
        if task.access.only_forgotten and not task.access.forgets:
            return np.zeros(self.length)  # No request is this silo's, whatever its data holds.
        training = self._training()
        if task.mechanism.noise_mode == "central" and plan.unnoised_steps and plan.update_norm:
            unnoised = replace(training, mechanism=plan.unnoised_steps)
            update = clipped(unnoised.update(task.current, persons), plan.update_norm)
        else:
            update = training.update(task.current, persons)
        update *= self._own_size / params.total_size
        return update

    def _training(self) -> LocalTraining:
        task, params, spec = self._task, self._task.params, self._task.params.job.spec
        return LocalTraining(
            network=task.network,
            mechanism=task.mechanism,
            clip_norm=params.clip_norm,
            learning_rate=params.learning_rate,
            public_size=params.cohort_size(self._own_size),
            targets=task.targets,
            augment=partial(blanks.blank_at_random, data=spec.data),
            trained=task.places,
            clips_as_training=params.continues_training,
            sample_weights=spec.sample_weights,
            share=self._share,
            proximal=spec.training.pull if params.is_lesson else 0.0,
            correction=self._correction,
            add_up=task.workshop.adding_up(task.assignment.job_digest),
        )


class NewtonQuery:
    def __init__(self, task: ModelTask) -> None:
        self._task = task
        self.length = newton.length(task.outline)

    def answer(self, persons: Persons) -> Vector:
        task = self._task
        return newton.noised_sums(task.network, task.base, persons, task.mechanism)


class RankingQuery:
    def __init__(self, task: ModelTask) -> None:
        self._task = task
        self.length = len(task.outline.layers)

    def answer(self, persons: Persons) -> Vector:
        task = self._task
        return ranking.layer_scores(task.network, task.base, persons, task.targets, task.mechanism)


class EvaluationQuery:
    def __init__(self, task: ModelTask) -> None:
        self._task = task
        self._bins = task.params.score_bins
        self.length = metrics.quality_length(self._bins)

    def answer(self, persons: Persons) -> Vector:
        task, bins = self._task, self._bins

        def tally(batch: Examples) -> Vector:
            return metrics.quality_tally(task.network.logits(task.base, batch.inputs), batch, bins)

        return _counted(
            persons, task.mechanism, tally, self.length, metrics.quality_sensitivity(bins)
        )


class CheckQuery:
    length = metrics.CHECK_LENGTH

    def __init__(self, task: ModelTask) -> None:
        self._task = task

    def answer(self, persons: Persons) -> Vector:
        task = self._task

        def tally(batch: Examples) -> Vector:
            before, after = (
                task.network.logits(w, batch.inputs) for w in (task.base, task.current)
            )
            return metrics.check_tally(before, after, batch)

        return _counted(persons, task.mechanism, tally, self.length, 1.0)


def _counted(
    persons: Persons,
    mechanism: Mechanism,
    tally: Callable[[Examples], Vector],
    length: int,
    sensitivity: float,
) -> Vector:
    parts = persons.one_row_each(mechanism.sample(len(persons)))
    return mechanism.add_noise(sum(map(tally, parts), np.zeros(length)), sensitivity=sensitivity)


def query_for(assignment: Assignment, permit: Permit, workshop: Workshop) -> Query:
    """Parse the weights that the task names. It reads no data."""
    if permit.own_size is None:
        return SizeQuery(permit)
    if assignment.purpose is Purpose.STATISTICS:
        return StatisticsQuery(permit)
    task = ModelTask(assignment, permit, workshop)
    return TriedQuery(task, _query_on(task, permit.own_size))


def _query_on(task: ModelTask, own_size: int) -> Query:
    match task.assignment.purpose:
        case Purpose.EVALUATION:
            return EvaluationQuery(task)
        case Purpose.RANKING:
            return RankingQuery(task)
        case Purpose.CHECK:
            return CheckQuery(task)
    return NewtonQuery(task) if task.assignment.loss is Loss.NEWTON else UpdateQuery(task, own_size)
