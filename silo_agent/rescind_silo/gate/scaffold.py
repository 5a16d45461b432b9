"""What a silo computes with: its folder, its helper processes, and SCAFFOLD's control."""

from functools import partial
from typing import NamedTuple

from rescind_core.errors import ProtocolError
from rescind_learning.spec.job_file import Spec
from rescind_learning.training.dp_sgd import AddUp, Vector, add_up_alone
from rescind_learning.training.reproducibility import require_reproducible
from rescind_learning.training.strategies import ServerStep
from rescind_proto import pb
from rescind_silo.gate.data_parallel import DataParallel
from rescind_silo.gate.validation import Permit
from rescind_silo.refusal import RefusalError
from rescind_silo.rules.task import Assignment
from rescind_silo.storage.state_dir import StateDir


class _Control(NamedTuple):
    task: bytes
    setting: object
    values: Vector


class Workshop:
    def __init__(self, state_dir: StateDir, team: DataParallel | None) -> None:
        self.state_dir = state_dir
        self._team = team
        self._controls: dict[str, _Control] = {}  # By job. One that is lost is back in a round.
        self._reproducible: set[str] = set()  # By job.

    def require_reproducible(self, job_digest: str, spec: Spec) -> None:
        """Check a plug-in once in each process: what it imports may change after the approval."""
        if spec.model.plugin and job_digest not in self._reproducible:
            code = self.state_dir.plugins.code_for(spec.model)
            require_reproducible(spec.model.plugin, code, spec.data)
            self._reproducible.add(job_digest)

    def adding_up(self, job_digest: str) -> AddUp:
        return partial(self._team.add_up, job_digest) if self._team else add_up_alone

    def keep_control(self, assignment: Assignment, permit: Permit, released: Vector) -> None:
        """Take it from the words that were released, so that it holds nothing un-noised."""
        values = released * (permit.params.total_size / (permit.own_size or 1))
        if (correction := self.correction(assignment, permit)) is not None:
            values -= correction
        control = _Control(assignment.digest, _setting(assignment, permit), values)
        self._controls[assignment.job_digest] = control

    def correction(self, assignment: Assignment, permit: Permit) -> Vector | None:
        """All silos correct by controls from one round, or none does: only then do they cancel."""
        named, held = assignment.task.control, self._controls.get(assignment.job_digest)
        if not named.mean:
            return None
        if not held or (held.task, held.setting) != (named.task, _setting(assignment, permit)):
            raise RefusalError(pb.NO_CONTROL)
        mean = ServerStep(permit.job.spec, len(held.values)).parse(assignment.weights[named.mean])
        if abs(mean).max() > permit.params.grid.limit / 2:  # Or a refusal would test the update.
            raise ProtocolError("the mean control is larger than any round gives")
        return mean - held.values

    def forget(self, job_digest: str) -> None:
        self._controls.pop(job_digest, None)


def _setting(assignment: Assignment, permit: Permit) -> object:
    """A control is of no use in another run, roster or weighting, nor once rows are suppressed."""
    return assignment.run, permit.job.roster, permit.params.total_size, permit.access
