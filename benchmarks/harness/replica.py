"""A job's training in one process: the silos' own steps, with no daemon, secure sum or ledger.

It gives the model that a federation would give, in a fraction of the time. It covers FedAvg with
local or distributed noise, and every silo in every round.
"""

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from rescind_coordinator.planning import planner
from rescind_coordinator.planning.requirements import choose_threshold
from rescind_core.kinds.tasks import Purpose
from rescind_learning.data.encoding import Encoder
from rescind_learning.data.persons import Persons, Rows
from rescind_learning.data.sources import read_source
from rescind_learning.job.job import Job
from rescind_learning.job.local_training import local_training
from rescind_learning.job.task_params import TaskParams
from rescind_learning.models.factory import build_network
from rescind_learning.models.layout import NO_FILES, Weights
from rescind_learning.models.network import Network
from rescind_learning.models.outline import scaling_of
from rescind_learning.models.seeding import starting_weights
from rescind_learning.spec.job_file import Spec
from rescind_learning.training.scaling_round import noised_counts

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Table:
    """A whole dataset, encoded for a job."""

    rows: Rows
    owners: Indices
    """The number of each row's person."""

    @classmethod
    def read(cls, spec: Spec, file: Path, owners: Indices | None = None) -> Self:
        """Without `owners`, each row is a person."""
        encoder = Encoder(read_source(file, spec.data, spec.data.label_columns), spec.data)
        labels = encoder.labels()
        rows = Rows(inputs=encoder.inputs(), labels=labels, forget=np.zeros(len(labels), np.bool_))
        return cls(rows, np.arange(len(labels)) if owners is None else owners)

    def persons(self, numbers: Indices) -> Persons:
        return Persons(self.rows, self.owners, np.isin(self.owners, numbers))

    def auroc(self, spec: Spec, weights: Weights, persons: Indices) -> float:
        """Return a model's AUROC on all rows of these persons."""
        test = self.rows.read(np.flatnonzero(np.isin(self.owners, persons)))
        logits = build_network(spec.model, spec.data).logits(weights, test.inputs).numpy()
        return float(roc_auc_score(test.labels, logits[:, 1] - logits[:, 0]))


def job_of(spec: Spec, silos: int) -> Job:
    return Job(
        spec=spec,
        dataset=spec.name,
        coordinator=secrets.token_hex(32),
        roster={f"silo{number}": secrets.token_hex(32) for number in range(silos)},
        threshold=choose_threshold(spec, silos),
        plan=planner.plan(spec),
        seed=secrets.token_hex(32),
        start=secrets.token_hex(32) if spec.model.has_initial_weights_file else None,
    )


def train(
    job: Job, silos: Sequence[Persons], sizes: Sequence[int], network: Network | None = None
) -> Weights:
    """Train on these persons. `sizes` are the silos' released sizes, which include the holdout."""
    model, data = job.spec.model, job.spec.data
    weights = (
        network.current()
        if network and job.start
        else starting_weights(model, data, NO_FILES, secrets.token_bytes(32), 0)
    )
    network = network or build_network(model, data)
    for round in range(job.plan.rounds):
        params = TaskParams(job=job, purpose=Purpose.TRAINING, total_size=sum(sizes), round=round)
        if params.may_sum_scaling:
            scaling = scaling_of(model, data, network)
            params = replace(params, scaling_bins=params.bins_to_ask_for(scaling))
            counts = [
                noised_counts(scaling, network, weights, own, params.mechanism, params.scaling_bins)
                for own in silos
            ]
            noise = params.mechanism.noise_multiplier * math.sqrt(len(silos))
            weights[network.trained :] = params.fitted(scaling, np.sum(counts, axis=0), noise)
            continue
        updates = [
            local_training(params, network, size, network.trained).update(weights, own)
            for size, own in zip(sizes, silos, strict=True)
        ]
        weights[: network.trained] += np.average(updates, axis=0, weights=sizes)
    return weights
