"""Refreshing a job's model, and adding members to it."""

from enum import StrEnum
from typing import Annotated

import typer

from rescind.commands.operator.calling import AccessOption, JobArgument, operator_at
from rescind.commands.options import COORDINATOR_DIR
from rescind.output.terminal import JsonOption, errors_explained, say, say_json


class Keep(StrEnum):
    NEW = "new"
    OLD = "old"


def refresh(
    job: JobArgument,
    even_if_unchanged: Annotated[
        bool,
        typer.Option(
            "--even-if-unchanged",
            help="Refresh although no request, extract or member is new. It uses up one of each "
            "person's trainings.",
        ),
    ] = False,
    keep: Annotated[
        Keep | None,
        typer.Option(
            help="Start no refresh, but choose after one whose model is worse. With the old model, "
            "the waiting erasures do not become exact.",
        ),
    ] = None,
    access: AccessOption = COORDINATOR_DIR,
) -> None:
    """Train a job's model again now, without waiting for its schedule.

    A refresh takes in the new extracts and members, and makes every waiting erasure exact. The old
    model stays in service until the new one has passed its evaluation.
    """
    from rescind_core import clock

    with errors_explained():
        if keep:
            operator_at(access).keep(job, keep.value)
            say(f"{job} keeps the {keep} model.")
            return
        view = operator_at(access).refresh(job, even_if_unchanged=even_if_unchanged).refresh
    say(f"A refresh of {job} is asked for. `rescind operator follow {job}` shows how it ends.")
    if view and (delay := view.delay(clock.now())):
        say(delay)


def amend(
    job: JobArgument,
    silos: Annotated[
        list[str] | None,
        typer.Option(
            "--silo",
            metavar="NAME",
            help="A silo that is to join. Repeat it for several. By default, all that have joined "
            "the coordinator and were never in the job.",
        ),
    ] = None,
    threshold: Annotated[
        int | None,
        typer.Option(
            min=2, help="The new threshold. By default, the usual one for the new number of silos."
        ),
    ] = None,
    access: AccessOption = COORDINATOR_DIR,
    as_json: JsonOption = False,
) -> None:
    """Propose new members for a job with refreshes.

    It prints the amendment's digest. Every member, old and new, approves it with `rescind silo
    approve JOB`. The new ones take part from the next refresh.
    """
    with errors_explained(as_json=as_json):
        made = operator_at(access).amend(job, silos or (), threshold=threshold)
    if as_json:
        say_json(
            {
                "ok": True,
                "digest": made.digest,
                "silos": made.members,
                "joining": made.joining,
                "threshold": made.threshold,
            }
        )
        return
    say(
        f"Proposed to add {', '.join(made.joining)} to {job}, with a threshold of {made.threshold}."
    )
    say(f"Each of {', '.join(made.members)} must approve it, with `rescind silo approve {job}`.")
    say(f"Digest: {made.digest}")
