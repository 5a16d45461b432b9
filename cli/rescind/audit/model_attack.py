"""The attack on the served model, before and after the canaries are erased.

The coordinator and the agents are the real ones, and honest. They run in this process, and talk
over mutual TLS on loopback.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from rescind.audit.guesses import Finding, Guesser, Scores
from rescind.audit.planting import Planted, plant
from rescind.output.terminal import ShowProgress
from rescind.simulation.model_options import ModelOptions
from rescind_coordinator.connections.pool import Timeouts
from rescind_coordinator.rpc.client import Operator
from rescind_coordinator.rpc.server import serve
from rescind_coordinator.status.views import JobView
from rescind_crypto.hashing import content_digest
from rescind_learning.bundle.files import WEIGHTS
from rescind_learning.data.persons import in_parts
from rescind_learning.job.job import Job
from rescind_learning.spec.job_file import Spec
from rescind_proto.channel import dial
from rescind_silo.agent.daemon import Agent
from rescind_silo.client.rpc import announce
from rescind_silo.storage.settings import Registration


@dataclass(frozen=True, kw_only=True)
class Models:
    before: Finding | None = None
    after: Finding | None = None
    """None where there was no model to attack."""
    method: str | None = None
    guarantee: str | None = None
    """That of the erasure's certificates."""


def attack_models(
    folder: Path,
    spec: Spec,
    registrations: Mapping[str, Registration],
    options: ModelOptions,
    *,
    count: int,
    guesser: Guesser,
    show: ShowProgress,
) -> Models:
    cohort = (spec.data.holdout, 1.0)
    planted = plant(folder, spec, registrations, options, count=count, cohort=cohort)
    job, view, *models = asyncio.run(_train_and_erase(planted, show))
    before, after = (
        guesser.finding(_fit(planted, job, model), planted.included) if model else None
        for model in models
    )
    issued = next((one.certificate for one in view.requests if one.certificate), None)
    method, guarantee = (issued.method, issued.guarantee) if issued else (None, None)
    return Models(before=before, after=after, method=method, guarantee=guarantee)


async def _train_and_erase(
    planted: Planted, show: ShowProgress
) -> tuple[Job, JobView, bytes | None, bytes | None]:
    """Return the job, its last status, and the model's weights before and after the erasure."""
    spec, silos = planted.spec, planted.parties.silos
    async with _running(planted) as (operator, address):
        document = await operator.submit(spec, silos, spec.name)
        digest = content_digest(document)

        async def finished_model() -> bytes | None:
            for silo in silos.values():
                await announce(silo.state_dir, address)
            async for progress in operator.follow(digest):
                if progress.stage:
                    show(progress.stage, progress.done, progress.total)
            return (await operator.download_model(digest)).get(WEIGHTS)

        for silo in silos.values():
            silo.approve(document, digest=digest)
        before = await finished_model()
        # Those that were left out are erased too, or the requests would tell who was in.
        planted.silo.requests(spec.name).erase_persons(planted.ids)
        after = await finished_model()
        (view,) = (await operator.look()).jobs
        if view.refresh and view.refresh.worse:
            await operator.choose_model(digest, "new")
            after = await finished_model()
            (view,) = (await operator.look()).jobs
    return Job.model_validate_json(document), view, before, after


@asynccontextmanager
async def _running(planted: Planted) -> AsyncIterator[tuple[Operator, str]]:
    async with (
        serve(planted.coordinator, Timeouts(absence=math.inf)) as address,
        dial(address, planted.parties.operator) as channel,
    ):
        state_dirs = planted.parties.state_dirs.values()
        agents = [asyncio.create_task(Agent(one, address).run()) for one in state_dirs]
        try:
            yield Operator(channel), address
        finally:
            for agent in agents:
                agent.cancel()
            await asyncio.gather(*agents, return_exceptions=True)


def _fit(planted: Planted, job: Job, model: bytes) -> Scores:
    """Return how well the model fits each canary, compared with the others of its label."""
    network = planted.network(job, job.plan.shards)
    weights = network.parse(model)
    outputs = torch.cat([network.logits(weights, part) for part in in_parts(planted.rows.inputs)])
    labels = torch.from_numpy(planted.rows.labels)
    losses = network.label.losses(outputs.double(), labels).numpy()
    scores: Scores = -np.log(losses.clip(min=1e-12))
    for label in np.unique(planted.labels):
        own = scores[same := planted.labels == label]
        scores[same] = (own - own.mean()) / max(own.std(), 1e-12)
    return scores
