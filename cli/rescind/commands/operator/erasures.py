"""Proposing erasures and restrictions to the silos."""

from typing import Annotated

import typer

from rescind.commands.operator.calling import JobArgument, call
from rescind.commands.options import COORDINATOR_DIR, StateOption, YesOption, confirm
from rescind.output.terminal import errors_explained, note, say
from rescind_core.errors import InputError

_SCOPES = {"class": "class", "silo": "silo", "restriction": "person"}


def propose(
    job: JobArgument,
    action: Annotated[str, typer.Argument(metavar="ACTION", help="erase, restrict, lift or seal.")],
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="class:LABEL, silo:NAME or restriction:ID.")
    ],
    method: Annotated[str | None, typer.Option(metavar="NAME", help="Of an erasure.")] = None,
    yes: YesOption = False,
    folder: StateOption = COORDINATOR_DIR,
) -> None:
    """Ask the silos to sign a request. To seal a restriction is to erase what it covers."""
    from rescind_proto import pb

    with errors_explained():
        kind, _, subject = target.partition(":")
        if kind not in _SCOPES or not subject:
            raise InputError(
                "TARGET is not class:LABEL, silo:NAME or restriction:ID.",
                "A request for a person starts at their silo, with `rescind silo erase`.",
            )
        action, named = (
            "erase" if action == "seal" else action,
            None if method == "auto" else method,
        )
        form = pb.Proposal(
            job=job, action=action, scope=_SCOPES[kind], subject=subject, method=named
        )
        for sentence in call(folder, lambda operator: operator.preview_proposal(form)):
            note(sentence)
        if action == "erase":
            confirm("Once the silos have signed it, an erasure cannot be undone.", yes=yes)
        call(folder, lambda operator: operator.propose(form))
    say("It is proposed. Each silo sees it in `rescind silo status`, and must sign it.")


def retract(
    number: Annotated[int, typer.Argument(min=1, max=2**62, help="As `status JOB` shows it.")],
    folder: StateOption = COORDINATOR_DIR,
) -> None:
    """Take a proposal back. What silos have already signed stands."""
    with errors_explained():
        call(folder, lambda operator: operator.retract(number))
    say("The proposal is retracted.")
