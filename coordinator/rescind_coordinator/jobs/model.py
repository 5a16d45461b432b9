"""A job's model at the coordinator: its layout, and the weights that it starts from."""

from functools import cached_property

from rescind_coordinator.storage.state_dir import StateDir
from rescind_core.errors import RescindError
from rescind_core.quality import Decision
from rescind_learning.analytics.evaluation.decision import as_trained
from rescind_learning.bundle.files import FROZEN, WEIGHTS, Contents, encoding_of
from rescind_learning.bundle.model import Bundle
from rescind_learning.job.job import Job
from rescind_learning.models.layout import Layout, ModelFiles, Weights
from rescind_learning.models.outline import outline
from rescind_learning.models.seeding import starting_weights


class JobModel:
    def __init__(self, approved: Job, digest: str, state_dir: StateDir) -> None:
        self._approved, self._state_dir = approved, state_dir
        self.public_inputs, self.probes = state_dir.public_inputs(digest), state_dir.probes(digest)

    @cached_property
    def layout(self) -> Layout:
        return self._outline(self._approved.plan.shards)

    @cached_property
    def shard_layout(self) -> Layout:
        """The layout of one shard. Without shards, it is the whole model's."""
        return self._outline(1)

    def files(self) -> ModelFiles:
        digest = self._approved.start
        if (initial := self._state_dir.starts.get(digest) if digest else None) is None and digest:
            raise RescindError(
                f"The job's initial weights {digest} are missing or damaged.",
                "Put that file back into the coordinator's folder starts/, from a backup, and run "
                "`rescind operator resume`.",
            )
        return ModelFiles(code=self._code(), start=initial)

    def starting_weights(self, seed: bytes, shard: int = 0) -> Weights:
        spec = self._approved.spec
        return starting_weights(spec.model, spec.data, self.files(), seed, shard)

    def frozen_layers(self) -> bytes | None:
        spec, files = self._approved.spec, self.files()
        if not (files.start and spec.model.has_frozen_layers):
            return None
        from rescind_learning.models.factory import empty_network  # Both import torch.
        from rescind_learning.models.initial_weights import frozen_part

        return frozen_part(empty_network(spec.model, spec.data, 1, files.code).module, files.start)

    def served_with(self, fitted: Decision | None) -> Decision | None:
        """Return the calibration and the threshold for a download, if it has two classes."""
        spec = self._approved.spec
        return (fitted or as_trained(spec)) if len(spec.data.label.classes) == 2 else None

    def bundle(self, weights: bytes, fitted: Decision | None) -> Bundle:
        """Return weights as a model that predicts as their download would."""
        spec, shards = self._approved.spec, self._approved.plan.shards
        files = {WEIGHTS: weights, **({FROZEN: frozen} if (frozen := self.frozen_layers()) else {})}
        encoding = encoding_of(spec, weights, shards, self.served_with(fitted))
        return Bundle(Contents(encoding, files, None, "the coordinator"), self._code())

    def _outline(self, shards: int) -> Layout:
        spec = self._approved.spec
        return outline(spec.model, spec.data, shards, ModelFiles(code=self._code()))

    def _code(self) -> bytes | None:
        return self._state_dir.plugins.code_for(self._approved.spec.model)
