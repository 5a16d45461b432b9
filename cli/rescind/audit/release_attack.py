"""The attack on the gate's releases, with the weights that make each canary stand out most.

The attack sets one linear layer to zero, and watches the updates of that layer. It knows each
canary's gradient there. So it adds up the updates of all rounds, and finds by least squares how
much of each gradient they hold.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rescind.audit.guesses import Finding, Guesser, Scores
from rescind.audit.lying_coordinator import LyingCoordinator
from rescind.audit.planting import Planted, plant
from rescind.audit.watched_layer import Gradients, exposing_weights, gradients_at, watched_layer
from rescind.output.terminal import ShowProgress
from rescind.simulation.model_options import ModelOptions
from rescind_coordinator.planning import planner
from rescind_core.kinds.tasks import Purpose
from rescind_learning.histograms import Vector
from rescind_learning.job.job import Job
from rescind_learning.job.task_params import TaskParams
from rescind_learning.spec.job_file import Spec
from rescind_learning.unlearning.sisa import Sharding
from rescind_ledger.accounting import rdp
from rescind_silo.storage.settings import Registration

_LEARNING_RATE = 1e-6
_ROWS_EACH = 8
_OVERSIZE = 100  # A canary's gradient before clipping, as a multiple of the clip norm.
_SMALL_CLIP_NORM = 0.1
_RIDGE = 3e-3
_HEADROOM = 1.0  # A faulty build falls short of the ceiling if some canaries are never sampled.


@dataclass(frozen=True, kw_only=True)
class Releases:
    finding: Finding
    rounds: int
    epsilon_charged: float | None
    """What the ledger of the canaries' silo shows for the attack's tasks. None without privacy."""


def attack_releases(
    folder: Path,
    spec: Spec,
    registrations: Mapping[str, Registration],
    options: ModelOptions,
    *,
    count: int,
    guesser: Guesser,
    show: ShowProgress,
) -> Releases:
    spec = _for_the_attack(spec)
    plan = planner.plan(spec, options.code)
    shards = Sharding(
        shards=plan.shards, slices=plan.slices, rounds=plan.rounds, start=spec.data.holdout
    )
    rows_each = _ROWS_EACH if spec.data.person else 1  # To show a limit that is only on rows.
    planted = plant(
        folder,
        spec,
        registrations,
        options,
        count=count,
        cohort=shards.cohort(0, 0),
        rows_each=rows_each,
    )
    liar = LyingCoordinator(planted)
    network, params = planted.network(liar.job), liar.params
    norm = _oversize(params) * params.clip_norm / min(rows_each, params.rows_each)
    weights = exposing_weights(planted, liar.job, network, norm=norm)

    rounds, model = _rounds(liar.job, params, guesser.ceiling(count)), network.serialise(weights)
    total = np.zeros(network.trained)
    for round in range(rounds):
        show("attacking the releases", round, rounds)
        total += liar.update_from(model)
    watched = total[network.spans[f"{watched_layer(planted.spec, network)}.weight"]]
    scores = _least_squares(gradients_at(planted, network, weights), -watched)
    if by_class := spec.sample_weights:
        scores /= np.array(by_class)[planted.rows.labels]
    return Releases(
        finding=guesser.finding(scores, planted.included),
        rounds=rounds,
        epsilon_charged=_charged(planted),
    )


def _for_the_attack(spec: Spec) -> Spec:
    """Return the job with steps so small that the weights stay put, and with gradients to clip.

    Nothing in this changes the noise multiplier, the sampling rate or the number of steps.
    """
    data = spec.data.model_copy(update={"scaling": "learn"}) if spec.data.features else spec.data
    changes = {"learning_rate": _LEARNING_RATE}
    if not spec.model.has_scaling(data):  # Its gradients cannot be enlarged.
        changes["clip_norm"] = _SMALL_CLIP_NORM
    if spec.noise == "central":  # It is the whole update that is clipped.
        changes = {"learning_rate": _LEARNING_RATE * _OVERSIZE / 2, "update_norm": _LEARNING_RATE}
    training, erasure = spec.training.model_copy(update=changes), spec.erasure
    if erasure.method == "newton":  # It allows few weights, and has the same plan as `auto`.
        erasure = erasure.model_copy(update={"method": "auto"})
    return spec.model_copy(update={"training": training, "data": data, "erasure": erasure})


def _oversize(params: TaskParams) -> float:
    """Return how far to exceed the clip norm, so that an unclipped update can still be encoded."""
    return min(_OVERSIZE, 8 * params.mechanism.sample_rate * params.cohort_size(params.total_size))


def _rounds(job: Job, params: TaskParams, ceiling: float) -> int:
    """Return how many rounds to ask for: all, unless their ε is too large to be refuted.

    With fewer, the ledger shows an ε below the ceiling, which a faulty build can exceed.
    """
    paid, bound, size = job.spec.paid_rounds, job.plan.bound, job.mechanism(Purpose.SIZE)
    for rounds in range(paid, 0, -1) if bound else ():
        charges = {size: 1, params.mechanism: rounds}
        if bound and rdp.running_epsilon(charges, bound.delta) <= ceiling - _HEADROOM:
            return rounds
    return paid


def _least_squares(gradients: Gradients, total: Vector) -> Scores:
    """Return the multiples of the canaries' unit gradients whose sum comes nearest to `total`."""
    inputs, outputs = gradients
    matrix = total.reshape(outputs.shape[1], inputs.shape[1])
    norms = gradients.norms().clip(min=1e-30)
    gram = (inputs @ inputs.T) * (outputs @ outputs.T) / np.outer(norms, norms)
    overlaps = ((outputs @ matrix) * inputs).sum(axis=1) / norms
    return np.linalg.solve(gram + _RIDGE * np.eye(len(gram)), overlaps)


def _charged(planted: Planted) -> float | None:
    with planted.silo.state_dir.journal.open() as ledger:
        privacy = planted.spec.privacy
        return ledger.spent(planted.spec.name).epsilon(privacy.delta) if privacy else None
