"""A job's model at the coordinator: its layout, and the weights that it starts from."""

from functools import cached_property

from rescind_coordinator.storage.state_dir import StateDir
from rescind_core.errors import RescindError
from rescind_learning.job.job import Job
from rescind_learning.models.layout import Layout, ModelFiles, Weights
from rescind_learning.models.outline import outline
from rescind_learning.models.seeding import starting_weights


class JobModel:
    def __init__(self, approved: Job, digest: str, state_dir: StateDir) -> None:
        self._approved, self._state_dir = approved, state_dir
        self.public_inputs = state_dir.public_inputs(digest)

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

    def _outline(self, shards: int) -> Layout:
        spec = self._approved.spec
        return outline(spec.model, spec.data, shards, ModelFiles(code=self._code()))

    def _code(self) -> bytes | None:
        return self._state_dir.plugins.code_for(self._approved.spec.model)
