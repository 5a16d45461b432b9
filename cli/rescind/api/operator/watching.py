"""Looking at the federation, and waiting for a job."""

from collections.abc import Awaitable, Callable
from numbers import Integral
from typing import TypeVar

from rescind.api import blocking, connection
from rescind.api.inputs import PathLike, path_of
from rescind.api.results import JobStatus, Status
from rescind.output.terminal import live_progress
from rescind_coordinator.rpc import client
from rescind_coordinator.status import views
from rescind_core.errors import InputError

T = TypeVar("T")


class Watching:
    def __init__(self, dir: PathLike, *, progress: bool = True) -> None:
        self._path, self._progress = path_of(dir).absolute(), progress

    def __repr__(self) -> str:
        return f"rescind.Operator({str(self._path)!r})"

    def status(self) -> Status:
        """Return the federation's alerts, silos, privacy budgets and jobs."""
        return Status.showing(self._call(client.Operator.look))

    def job(self, job: str) -> JobStatus:
        """Return a job's state, approvals, models, requests and proposals."""
        return JobStatus.showing(find_job(self.status(), job))

    def follow(self, job: str) -> JobStatus:
        """Show a job's progress until it has nothing left to do. If it stalls, raise the reason."""
        with (
            blocking.entered(connection.connected(self._path)) as operator,
            live_progress(shown=self._progress) as show,
        ):
            for progress in blocking.each(operator.follow(job)):
                if progress.stage:
                    show(progress.stage, progress.done, progress.total)
        return self.job(job)

    def _call(self, action: Callable[[client.Operator], Awaitable[T]]) -> T:
        return connection.call(self._path, action)


def find_job(status: views.Status, name: str) -> views.JobView:
    for job in status.jobs:
        if name in (job.name, job.digest):
            return job
    known = ", ".join(job.name for job in status.jobs)
    raise InputError(
        f"No job is named {name!r}.",
        f"Choose from {known}." if known else "Submit one with `rescind operator submit`.",
    )


def whole_number(name: str, value: object) -> int:
    """Return a count that a message can carry. The coordinator checks its range."""
    if not (isinstance(value, Integral) and 0 <= int(value) < 2**32):
        raise InputError(f"{name} cannot be {value!r}.", "Give a whole number above 0.")
    return int(value)
