"""The plug-ins and initial weights that a silo holds, and the layouts of its jobs' models."""

from pathlib import Path

from rescind_core.errors import ProtocolError
from rescind_learning.job.job import Job
from rescind_learning.models.layout import Layout, ModelFiles
from rescind_learning.models.outline import outline
from rescind_learning.models.plugins import Plugins
from rescind_learning.weights.checkpoints import Checkpoints


class ModelStore:
    def __init__(self, folder: Path) -> None:
        self.plugins = Plugins(folder / "plugins")
        self.starts = Checkpoints(folder / "starts")
        """The jobs' initial weights. They predate any training, so no erasure destroys them."""
        self._layouts: dict[tuple[str, int], Layout] = {}

    def files(self, job: Job) -> ModelFiles:
        start = self.starts.get(job.start) if job.start else None
        if job.start and start is None:
            raise ProtocolError("the job's initial weights have not arrived")
        return ModelFiles(code=self.plugins.code_for(job.spec.model), start=start)

    def layout(self, job: Job, shards: int = 1) -> Layout:
        """Return the job's layout. It holds no trained weights, so it may be cached."""
        model, key = job.spec.model, (architecture_of(job), shards)
        if key not in self._layouts:
            files = ModelFiles(code=self.plugins.code_for(model))
            self._layouts[key] = outline(model, job.spec.data, shards, files)
        return self._layouts[key]


def architecture_of(job: Job) -> str:
    """Return a key that jobs share if their models are built alike."""
    return job.spec.model_dump_json(include={"model", "data"})
