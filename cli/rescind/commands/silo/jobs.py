"""Reviewing a job or its amendment, and approving it, refusing it or withdrawing from it."""

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from rescind.commands.options import SILO_DIR, StateOption, YesOption, confirm
from rescind.commands.silo import local_state
from rescind.output.terminal import errors_explained, say
from rescind_core.errors import InputError, RescindError

if TYPE_CHECKING:
    from rescind_ledger.entries.amendment import Amendment
    from rescind_proto import pb
    from rescind_silo.admin.actions import Administrator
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
    this silo, and which silos take part. If the operator proposes new members, it shows that.
    """

    with errors_explained():
        silo = local_state.administrator(folder)
        if problem := _offered(silo.state_dir, job).review(silo):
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
        silo, digest = local_state.administrator(folder), digest and digest.strip().lower()
        offered = _offered(silo.state_dir, job, digest)
        found = offered.digest
        if digest is not None and len(digest) != len(found):
            raise InputError(
                "--digest does not have the length of a digest.",
                f"Give --digest all {len(found)} of its digits.",
            )
        if digest is None:
            if problem := offered.review(silo, newer_persons=newer_persons):
                raise problem
            question = (
                "Approve it only if the other silos have told you this same digest themselves."
            )
            confirm(question, yes=False, option="--digest with the digest that they told you")
        new = offered.approve(silo, digest or found, newer_persons=newer_persons)
        local_state.sync_ledger(silo.state_dir)
    what = f"The amendment to {job}" if offered.amendment else job
    say(f"{what} is approved." if new else f"{what} was approved before.")


def refuse(job: JobArgument, yes: YesOption = False, folder: StateOption = SILO_DIR) -> None:
    """Refuse a job that this silo has not approved.

    It is final: the job can never run, and the operator must submit a new one.
    """
    with errors_explained():
        silo = local_state.administrator(folder)
        offered = _offered(silo.state_dir, job)
        if offered.amendment:
            raise InputError(
                f"What {job} awaits is an amendment, which needs every member's approval.",
                "To keep it from coming into force, do not approve it, and tell the operator.",
            )
        confirm(f"{job} can then never run, and must be submitted anew.", yes=yes)
        digest = offered.digest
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
        digest = (
            local_state.approved_job(silo.state_dir, job) or _offered(silo.state_dir, job).digest
        )
        confirm(f"This silo will never train for {job} again.", yes=yes)
        silo.leave(digest, "withdrawn")
        local_state.sync_ledger(silo.state_dir)
    say(f"This silo has withdrawn from {job}, and still takes part in its erasures.")
    say(
        "What it has added stays in the model, unless you run `rescind silo erase --silo "
        f"{silo.state_dir.name}`."
    )


@dataclass(frozen=True)
class _Offered:
    """A job to review, or its open amendment."""

    digest: str
    job: "pb.JobDocument"
    amendment: "Amendment | None" = None

    def review(self, silo: "Administrator", *, newer_persons: bool = False) -> InputError | None:
        from rescind.output.review import show, show_amendment

        if self.amendment:
            return show_amendment(silo, self.amendment, self.job, newer_persons=newer_persons)
        return show(silo, self.digest, self.job.document, newer_persons=newer_persons)

    def approve(self, silo: "Administrator", digest: str, *, newer_persons: bool) -> bool:
        from rescind_silo.admin import amendments

        if self.amendment:
            return amendments.approve(
                silo, self.amendment, self.job, digest=digest, newer_persons=newer_persons
            )
        return silo.approve(self.job.document, digest=digest, pin=True, newer_persons=newer_persons)


def _offered(state_dir: "StateDir", job: str, digest: str | None = None) -> _Offered:
    """Return what awaits this silo under a name, or else the job that it has approved.

    An approved job needs no coordinator. `digest` is the one that the administrator was told.
    """
    from rescind_proto import pb
    from rescind_silo.admin import inbox

    approved = local_state.approved_job(state_dir, job)
    waiting = inbox.Inbox({}, {}, {})
    try:
        if approved is None or approved != digest:
            waiting = asyncio.run(inbox.fetch(state_dir))
    except RescindError:
        if approved is None:
            raise
    for name, one in waiting.amendments.items():
        if job in (name, one.job_digest, one.digest):
            return _Offered(one.digest, asyncio.run(inbox.offer(state_dir, one.job_digest)), one)
    with state_dir.journal.open() as ledger:
        before = ledger.approved_amendments.get(digest or "")
    if before and before.job_digest == approved:
        document = state_dir.job_document(before.job_digest)
        return _Offered(before.digest, pb.JobDocument(document=document), before)
    found = [one for one, name in waiting.jobs.items() if job in (one, name)]
    if len(found := found or list(filter(None, [approved]))) != 1:
        raise InputError(
            f"{'Several jobs are' if found else 'No open job of this silo is'} named {job!r}.",
            "`rescind silo status` lists them, each with its digest.",
        )
    if state_dir.has_job(found[0]):
        return _Offered(found[0], pb.JobDocument(document=state_dir.job_document(found[0])))
    return _Offered(found[0], asyncio.run(inbox.offer(state_dir, found[0])))
