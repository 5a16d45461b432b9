"""Reviewing a job, and answering it."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

from rescind.commands.options import SILO_DIR, StateOption, YesOption, confirm
from rescind.commands.silo import desk
from rescind.output.terminal import errors_explained, say
from rescind_core.errors import InputError

if TYPE_CHECKING:
    from rescind_silo.storage.state_dir import StateDir


JobArgument = Annotated[str, typer.Argument(metavar="JOB", help="Its name or digest.")]


def review(job: JobArgument, folder: StateOption = SILO_DIR) -> None:
    """Show a job in plain words, with its cost and its roster. It approves nothing."""
    from rescind.output.review import show

    with errors_explained():
        silo = desk.administrator(folder)
        if objection := show(silo, *_find(silo.state_dir, job)):
            say(f"\nIt cannot be approved as things stand. {objection}")


def approve(
    job: JobArgument,
    digest: Annotated[
        str | None,
        typer.Option(
            "--digest", metavar="DIGEST", help="As the other silos have it. Do not ask first."
        ),
    ] = None,
    folder: StateOption = SILO_DIR,
) -> None:
    """Review a job, pin the peers in its roster, and approve it."""
    from rescind.output.review import show

    with errors_explained():
        silo = desk.administrator(folder)
        found, document = _find(silo.state_dir, job)
        if digest is not None and len(digest.strip()) != len(found):
            raise InputError("--digest is not whole.", f"Give all its {len(found)} digits.")
        if digest is None:
            if objection := show(silo, found, document):
                raise objection
            question = (
                "Approve it only if the other silos have told you this same digest themselves."
            )
            confirm(question, yes=False, option="--digest with the digest that they told you")
        new = silo.approve(document, digest=(digest or found).strip().lower(), pin=True)
        desk.hand_over(silo.state_dir)
    say(f"{job} is approved." if new else f"{job} was approved before.")


def refuse(job: JobArgument, yes: YesOption = False, folder: StateOption = SILO_DIR) -> None:
    """Tell the operator that this silo will not approve a job."""
    with errors_explained():
        silo = desk.administrator(folder)
        digest, _ = _find(silo.state_dir, job)
        confirm(f"{job} can then never run, and must be submitted anew.", yes=yes)
        silo.leave(digest, "refused")
        desk.hand_over(silo.state_dir)
    say(f"{job} is refused.")


def withdraw(job: JobArgument, yes: YesOption = False, folder: StateOption = SILO_DIR) -> None:
    """Stop training for a job that is approved, and free the budget that this leaves."""
    with errors_explained():
        silo = desk.administrator(folder)
        digest, _ = _find(silo.state_dir, job)
        confirm(f"This silo will never train for {job} again.", yes=yes)
        silo.leave(digest, "withdrawn")
        desk.hand_over(silo.state_dir)
    say(f"This silo has withdrawn from {job}, and still serves its erasures.")
    say(
        "What it has added stays in the model, unless you run `rescind silo erase --silo "
        f"{silo.state_dir.name}`."
    )


def _find(state_dir: "StateDir", job: str) -> tuple[str, bytes]:
    """Return its digest and its document. One that is approved needs no coordinator."""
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
