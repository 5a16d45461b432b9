"""Building the networks that tasks run, on this silo's device."""

from rescind_learning.job.job import Job
from rescind_learning.models.devices import find_device
from rescind_learning.models.factory import build_network
from rescind_learning.models.frozen_front import copy_of, split_off_front
from rescind_learning.models.layout import Layout, Weights
from rescind_learning.models.network import Network
from rescind_learning.models.seeding import starting_weights
from rescind_learning.spec.job_file import Spec
from rescind_learning.training.reproducibility import require_reproducible
from rescind_learning.training.validation import splits_by_example
from rescind_silo.storage.model_files import architecture_of
from rescind_silo.storage.state_dir import StateDir


class Networks:
    def __init__(self, state_dir: StateDir, *, rank: int = 0) -> None:
        """`rank` is that of the process, where a silo has several."""
        self._state_dir, self._models, self._rank = state_dir, state_dir.models, rank
        self._splits: dict[str, bool] = {}  # By architecture.
        self._untrained: dict[object, Network] = {}  # The last two that were used.
        self._reproducible: set[str] = set()  # By job.

    def layout(self, job: Job, shards: int = 1) -> Layout:
        return self._models.layout(job, shards)

    def build(self, job: Job, shards: int = 1) -> Network:
        """Return a network for one task, with any frozen first layers split off."""
        if job.start is None or job.spec.model.plugin:
            return split_off_front(self._build(job, shards), job.spec.data)
        # Loading a large model takes seconds. The one that is kept never gets trained weights.
        key = job.start, architecture_of(job), shards, self._state_dir.settings().device
        if (untrained := self._untrained.get(key)) is None:
            untrained = self._build(job, shards)
            self._untrained = dict(list(self._untrained.items())[-1:]) | {key: untrained}
        return split_off_front(copy_of(untrained), job.spec.data)

    def _build(self, job: Job, shards: int) -> Network:
        model, data, files = job.spec.model, job.spec.data, self._models.files(job)
        key = architecture_of(job)
        if (model.plugin or model.lora) and key not in self._splits:  # Each silo finds this out.
            self._splits[key] = splits_by_example(build_network(model, data, 1, files), data)
        network = build_network(model, data, shards, files)
        network.move_to(find_device(self._state_dir.settings().device, self._rank))
        network.splits_by_example = self._splits.get(key, True)
        # No row can make a built-in model raise, so its errors are the device's and must show.
        network.forgiving = model.plugin is not None
        return network

    def untrained(self, job: Job, seed: bytes) -> Weights:
        """Return weights that have learnt nothing from the job's data."""
        return starting_weights(job.spec.model, job.spec.data, self._models.files(job), seed, 0)

    def require_reproducible(self, job_digest: str, spec: Spec) -> None:
        """Check a plug-in once in each process: what it imports may change after the approval."""
        if spec.model.plugin and job_digest not in self._reproducible:
            code = self._models.plugins.code_for(spec.model)
            require_reproducible(spec.model.plugin, code, spec.data)
            self._reproducible.add(job_digest)
