"""Reviewing a job, and approving it, refusing it or withdrawing from it."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

from rescind.commands.options import SILO_DIR, StateOption, YesOption, confirm
from rescind.commands.silo import local_state
from rescind.output.terminal import errors_explained, say
from rescind_core.errors import InputError

if TYPE_CHECKING:
    from rescind_silo.storage.state_dir import StateDir


JobArgument = Annotated[
    str,
    typer.Argument(
        metavar="JOB", help="The job's name or digest, as `rescind silo status` shows it."
    ),
]


def review(job: JobArgument, folder: StateOption = SILO_DIR) -> None:
    """Show what a job would do, without approving it.

    It shows which columns the job reads, what it costs of the dataset's privacy budget, what leaves
    this silo, and which silos take part.
    """
    from rescind.output.review import show

    with errors_explained():
        silo = local_state.administrator(folder)
        if problem := show(silo, *_find(silo.state_dir, job)):
            say(f"\nIt cannot be approved as things stand. {problem}")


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
    folder: StateOption = SILO_DIR,
) -> None:
    """Review a job, and approve it.

    Compare the job's digest with the other silos directly, and not through the operator: that stops
    a coordinator from inventing silos. Approving pins the other silos' keys, and reserves the job's
    share of the dataset's privacy budget.
    """
    from rescind.output.review import show

    with errors_explained():
        silo = local_state.administrator(folder)
        found, document = _find(silo.state_dir, job)
        if digest is not None and len(digest.strip()) != len(found):
            raise InputError(
                "--digest does not have the length of a digest.",
                f"Give --digest all {len(found)} of its digits.",
            )
        if digest is None:
            if problem := show(silo, found, document):
                raise problem
            question = (
                "Approve it only if the other silos have told you this same digest themselves."
            )
            confirm(question, yes=False, option="--digest with the digest that they told you")
        new = silo.approve(document, digest=(digest or found).strip().lower(), pin=True)
        local_state.sync_ledger(silo.state_dir)
    say(f"{job} is approved." if new else f"{job} was approved before.")


def refuse(job: JobArgument, yes: YesOption = False, folder: StateOption = SILO_DIR) -> None:
    """Refuse a job that this silo has not approved.

    It is final: the job can never run, and the operator must submit a new one.
    """
    with errors_explained():
        silo = local_state.administrator(folder)
        digest, _ = _find(silo.state_dir, job)
        confirm(f"{job} can then never run, and must be submitted anew.", yes=yes)
        silo.leave(digest, "refused")
        local_state.sync_ledger(silo.state_dir)
    say(f"{job} is refused.")


def withdraw(job: JobArgument, yes: YesOption = False, folder: StateOption = SILO_DIR) -> None:
    """Stop training for a job that this silo has approved.

    It is final, and frees the budget for the remaining training. The silo still takes part in the
    job's erasures. What it has contributed stays in the model, unless you run `rescind silo erase
    --silo NAME`.
    """
    with errors_explained():
        silo = local_state.administrator(folder)
        digest, _ = _find(silo.state_dir, job)
        confirm(f"This silo will never train for {job} again.", yes=yes)
        silo.leave(digest, "withdrawn")
        local_state.sync_ledger(silo.state_dir)
    say(f"This silo has withdrawn from {job}, and still takes part in its erasures.")
    say(
        "What it has added stays in the model, unless you run `rescind silo erase --silo "
        f"{silo.state_dir.name}`."
    )


def _find(state_dir: "StateDir", job: str) -> tuple[str, bytes]:
    """Return a job's digest and document. For an approved job, the coordinator is not asked."""
    from rescind_silo.admin import inbox

    with state_dir.journal.open() as ledger:
        names = {digest: approval.job for digest, approval in ledger.approvals.items()}
    if job not in (*names, *names.values()):
        names = asyncio.run(inbox.fetch(state_dir)).jobs
    found = [digest for digest, name in names.items() if job in (digest, name)]
    if len(found) != 1:
        raise InputError(
            f"{'Several jobs are' if found else 'No open job of this silo is'} named {job!r}.",
            "`rescind silo status` lists them, each with its digest.",
        )
    if state_dir.has_job(found[0]):
        return found[0], state_dir.job_document(found[0])
    return found[0], asyncio.run(inbox.document(state_dir, found[0]))
