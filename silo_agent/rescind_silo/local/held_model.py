"""The federated weights that a silo holds, opened as a model without asking the coordinator."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from rescind_core.errors import RescindError
from rescind_crypto.hashing import content_digest
from rescind_learning.bundle.files import (
    FROZEN,
    WEIGHTS,
    Contents,
    encoding_of,
    read_model,
)
from rescind_learning.bundle.model import Bundle
from rescind_learning.job.job import Job
from rescind_learning.local.features import Features, features_for
from rescind_silo.storage.model_copies import ModelCopies
from rescind_silo.storage.state_dir import StateDir


@dataclass(frozen=True)
class HeldModel:
    """A model's files, in memory. Reading them is quick, and making the `bundle` may not be."""

    state_dir: StateDir
    job: Job
    weights: bytes
    signed: Contents | None = None

    @property
    def digest(self) -> str:
        return content_digest(self.weights)

    @cached_property
    def bundle(self) -> Bundle:
        job, spec = self.job, self.job.spec
        if self.signed:
            return Bundle(self.signed, self.state_dir.models.plugins.code_for(spec.model))
        files, frozen = self.state_dir.models.files(job), None
        if files.start:
            from rescind_learning.models import factory, initial_weights  # They import torch.

            empty = factory.empty_network(spec.model, spec.data, 1, files.code)
            frozen = initial_weights.frozen_part(empty.module, files.start)
        encoding = encoding_of(spec, self.weights, job.plan.shards, None)
        own = {WEIGHTS: self.weights} | ({FROZEN: frozen} if frozen else {})
        return Bundle(Contents(encoding, own, None, self.state_dir.folder), files.code)


def own_features(state_dir: StateDir, job: Job) -> Features:
    """Return what the site's own model reads. A pretrained encoder is in the initial weights."""
    has_encoder = job.spec.model.kind == "pretrained"
    start = state_dir.models.starts.get(job.start or "") if has_encoder else None
    if has_encoder and start is None:
        raise RescindError(
            "This silo lacks the job's pretrained encoder, as it has not trained with it yet.",
            "Run the command again after the job's next refresh.",
        )
    return features_for(job.spec.model, job.spec.data, start)


def signed_copy(state_dir: StateDir, job_digest: str, contents: Contents) -> HeldModel:
    return HeldModel(state_dir, state_dir.job(job_digest), contents.files[WEIGHTS], contents)


def before_repairs(state_dir: StateDir, job_digest: str) -> HeldModel | None:
    """Return the model that a new erasure would start from, if the silo holds it.

    That is the agent's oldest checkpoint, on which any adapter lies, or else the signed copy.
    """
    checkpoints = state_dir.checkpoints(job_digest)
    with state_dir.journal.open(), suppress(RescindError, OSError):  # A round may replace them.
        paths = [path for digest in checkpoints.held() if (path := checkpoints.path(digest))]
        oldest = min(paths, key=lambda path: path.stat().st_mtime_ns, default=None)
        if weights := oldest and checkpoints.get(oldest.stem):
            return HeldModel(state_dir, state_dir.job(job_digest), weights)
        own = read_model(ModelCopies(state_dir, job_digest).own)
        return signed_copy(state_dir, job_digest, own)
    return None
