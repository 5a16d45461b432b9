"""Calling the coordinator that runs on this machine, with the credentials in its state folder."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from rescind.output.terminal import live_progress
from rescind_core.errors import InputError

if TYPE_CHECKING:
    from rescind_coordinator.rpc.client import Operator
    from rescind_coordinator.status.views import JobView, Status

T = TypeVar("T")
JobArgument = Annotated[str, typer.Argument(metavar="JOB", help="The job's name or digest.")]


def call(folder: Path, action: "Callable[[Operator], Awaitable[T]]") -> T:
    from rescind_coordinator.rpc.client import Operator
    from rescind_coordinator.rpc.local_access import dial_own

    async def connected() -> T:
        async with dial_own(folder) as channel:
            return await action(Operator(channel))

    return asyncio.run(connected())


def fetch_status(folder: Path) -> "Status":
    return call(folder, lambda operator: operator.look())


def find_job(status: "Status", name: str) -> "JobView":
    for job in status.jobs:
        if name in (job.name, job.digest):
            return job
    known = ", ".join(job.name for job in status.jobs)
    raise InputError(
        f"No job is named {name!r}.",
        f"Choose from {known}." if known else "Submit one with `rescind operator submit`.",
    )


def wait_for(folder: Path, job: str) -> "JobView":
    """Show a job's progress until it has nothing left to do, and return it as it then is."""

    async def watch(operator: "Operator") -> None:
        with live_progress() as show:
            async for progress in operator.follow(job):
                if progress.stage:
                    show(progress.stage, progress.done, progress.total)

    call(folder, watch)
    return find_job(fetch_status(folder), job)
