"""Reviewing a job or its amendment, and approving it, refusing it or withdrawing from it."""

from dataclasses import replace
from typing import Annotated

import typer

from rescind.commands.options import SILO_DIR, StateOption, YesOption, confirm
from rescind.commands.silo.calling import JobArgument, asking, opened
from rescind.output.terminal import errors_explained, say


def review(job: JobArgument, folder: StateOption = SILO_DIR) -> None:
    """Show what a job would do, without approving it.

    It shows which columns the job reads, what it costs of the dataset's privacy budget, what leaves
    this silo, and which silos take part. If the operator proposes new members, it shows that.
    """
    with errors_explained():
        say(str(opened(folder).review(job)))


def approve(
    job: JobArgument,
    digest: Annotated[
        str | None,
        typer.Option(
            "--digest",
            metavar="DIGEST",
            help="The job's digest, as the other silos told it to you. If it matches, the job is "
            "approved without the review and the question.",
        ),
    ] = None,
    newer_persons: Annotated[
        bool,
        typer.Option(
            "--newer-persons",
            help="If the dataset's budget does not cover the job, leave out the earlier intakes: "
            "only persons who came late enough to have the budget left are trained on.",
        ),
    ] = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Review a job, or an amendment that adds members to it, and approve it.

    Compare the job's digest with the other silos directly, and not through the operator: that stops
    a coordinator from inventing silos. Approving pins the other silos' keys, and reserves the job's
    share of the dataset's privacy budget.
    """
    with errors_explained():
        silo = opened(folder)
        if digest is None:
            shown = silo.review(job, newer_persons=newer_persons)
            say(str(replace(shown, problem=None)))
            if shown.problem:
                raise shown.problem
            question = (
                "Approve it only if the other silos have told you this same digest themselves."
            )
            confirm(question, yes=False, option="--digest with the digest that they told you")
            digest = shown.digest
        say(str(silo.approve(job, digest=digest, newer_persons=newer_persons)))


def refuse(job: JobArgument, yes: YesOption = False, folder: StateOption = SILO_DIR) -> None:
    """Refuse a job that this silo has not approved.

    It is final: the job can never run, and the operator must submit a new one.
    """
    with errors_explained():
        opened(folder).refuse(job, confirm=asking(yes))
    say(f"{job} is refused.")


def withdraw(job: JobArgument, yes: YesOption = False, folder: StateOption = SILO_DIR) -> None:
    """Stop training for a job that this silo has approved.

    It is final, and frees the budget for the remaining training. The silo still takes part in the
    job's erasures. What it has contributed stays in the model, unless you run `rescind silo erase
    --silo NAME`. Any standing approval for the job's dataset ends too.
    """
    with errors_explained():
        (silo := opened(folder)).withdraw(job, confirm=asking(yes))
    say(f"This silo has withdrawn from {job}, and still takes part in its erasures.")
    say(
        "What it has added stays in the model, unless you run `rescind silo erase --silo "
        f"{silo.name}`."
    )
