"""Calling the coordinator that runs on this machine, with the credentials in its state folder."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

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
