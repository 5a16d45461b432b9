"""`rescind operator status`."""

from typing import Annotated

import typer

from rescind.commands.operator.calling import AccessOption, operator_at
from rescind.commands.options import COORDINATOR_DIR
from rescind.output.terminal import JsonOption, errors_explained, say_json


def status(
    job: Annotated[
        str | None,
        typer.Argument(metavar="[JOB]", help="A job's name or digest, to show that job in full."),
    ] = None,
    access: AccessOption = COORDINATOR_DIR,
    as_json: JsonOption = False,
) -> None:
    """Show the state of the federation, or of one job.

    Without JOB, it shows alerts, silos, privacy budgets, jobs and users. With JOB, it shows that
    job's progress, approvals, models, requests and proposals.
    """
    from rescind.output.status import show_federation, show_job
    from rescind_coordinator.status.views import JobView

    with errors_explained(as_json=as_json):
        operator = operator_at(access)
        found = operator.job(job) if job else operator.status()
    if as_json:
        say_json(found.model_dump(mode="json"))
    elif isinstance(found, JobView):
        show_job(found)
    else:
        show_federation(found)
