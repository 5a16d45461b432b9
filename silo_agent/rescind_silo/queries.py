"""The vector that each kind of task asks for, with its noise added. Only the gate runs these."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rescind_crypto.errors import ProtocolError
from rescind_crypto.mechanism import Purpose
from rescind_learning import losses, metrics, ranking
from rescind_learning.adapter import Adapter
from rescind_learning.dp_sgd import LocalTraining
from rescind_learning.job import Job
from rescind_learning.models import build_network
from rescind_learning.persons import Examples, Persons
from rescind_proto import pb

Vector = NDArray[np.float64]


class Query(Protocol):
    """Building one parses all that the coordinator sent. Only `answer` sees data."""

    length: int

    def answer(self, persons: Persons) -> Vector: ...


class SizeQuery:
    length = 1

    def __init__(self, job: Job) -> None:
        self._mechanism = job.mechanism(Purpose.SIZE)

    def answer(self, persons: Persons) -> Vector:
        noised = self._mechanism.add_noise(np.array([float(len(persons))]), sensitivity=1.0)
        # A size lost in the noise must not become a denominator near zero.
        return np.rint(np.maximum(noised, max(1.0, self._mechanism.noise_multiplier)))


class ModelTask:
    """A task on a model, with the weights that it names."""

    def __init__(
        self,
        job: Job,
        purpose: Purpose,
        task: pb.Task,
        weights: Mapping[str, bytes],
        *,
        own_size: int,
        erased_classes: Sequence[int],
        forgetting: bool,
    ) -> None:
        if not own_size <= task.total_size <= 2**48:
            raise ProtocolError("the total size is impossible")
        self.job, self.purpose, self.mechanism = job, purpose, job.mechanism(purpose)
        self.own_size, self.total_size, self.forgetting = own_size, task.total_size, forgetting
        self.network = build_network(job.spec.model, job.spec.data)
        self.base = self.current = self.network.parse(weights[task.model])
        self.places: NDArray[np.intp] | None = None
        self.targets: losses.Targets = losses.true_labels
        if forgetting:
            self.targets = losses.forgetting(self.network, self.base, erased_classes)
        if purpose in (Purpose.REPAIR, Purpose.CHECK):
            named = getattr(task, purpose).adapter
            adapter = Adapter(self.network, named.layers, named.seed, job.plan.adapter_weights)
            self.places = adapter.places
            self.current = adapter.merge(self.base, adapter.parse(weights[named.values]))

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
        task, job = self._task, self._task.job
        training = LocalTraining(
            network=task.network,
            mechanism=task.mechanism,
            clip_norm=job.plan.clip_norm,
            learning_rate=job.learning_rate(
                task.purpose, task.total_size, forgetting=task.forgetting
            ),
            public_size=job.cohort_size(task.purpose, task.own_size),
            targets=task.targets,
            trained=task.places,
        )
        update = training.update(task.current, persons)
        update *= task.own_size / task.total_size
        return update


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
        self._bins = task.job.score_bins(task.total_size)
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


def model_query(task: ModelTask) -> Query:
    match task.purpose:
        case Purpose.EVALUATION:
            return EvaluationQuery(task)
        case Purpose.RANKING:
            return RankingQuery(task)
        case Purpose.CHECK:
            return CheckQuery(task)
    return UpdateQuery(task)
