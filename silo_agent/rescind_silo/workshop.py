"""What a silo computes with: its folder, its helper processes, and SCAFFOLD's control."""

from functools import partial
from typing import NamedTuple

from rescind_learning.dp_sgd import AddUp, Vector, add_up_alone
from rescind_silo.access import Access
from rescind_silo.assignment import Assignment
from rescind_silo.home import Home
from rescind_silo.permit import Permit
from rescind_silo.team import Team


class _Control(NamedTuple):
    run: bytes
    access: Access
    values: Vector


class Workshop:
    def __init__(self, home: Home, team: Team | None) -> None:
        self.home = home
        self._team = team
        self._controls: dict[str, _Control] = {}  # By job. One that is lost is back in a round.

    def adding_up(self, job_digest: str) -> AddUp:
        return partial(self._team.add_up, job_digest) if self._team else add_up_alone

    def keep_control(self, assignment: Assignment, permit: Permit, released: Vector) -> None:
        """Take it from the words that were released, so that it holds nothing un-noised."""
        values = released * (permit.recipe.total_size / (permit.own_size or 1))
        self._controls[assignment.job_digest] = _Control(assignment.run, permit.access, values)

    def control(self, assignment: Assignment, permit: Permit) -> Vector | None:
        """One from another run, or from rows that have since been suppressed, is not used."""
        held = self._controls.get(assignment.job_digest)
        same = held and (held.run, held.access) == (assignment.run, permit.access)
        return held.values if held and same else None

    def forget(self, job_digest: str) -> None:
        self._controls.pop(job_digest, None)
