"""Issuing, listing and revoking personal credentials."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.operator.calling import AccessOption, operator_at
from rescind.commands.options import COORDINATOR_DIR
from rescind.output.terminal import JsonOption, errors_explained, say, say_json, say_table


def issue_credential(
    user: Annotated[str, typer.Argument(metavar="USER", help="The name of an existing user.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The new file to write.")],
    days: Annotated[int, typer.Option(min=1, help="For how many days it is valid.")] = 90,
    access: AccessOption = COORDINATOR_DIR,
) -> None:
    """Issue a personal credential, with which a user works from their own machine.

    They give it to each of these commands with --credential, and act under their own name and
    role. Whoever holds the file can do so, so pass it on privately.
    """
    with errors_explained():
        made = operator_at(access).issue_credential(user, out, days=days)
    say(f"Wrote {made.path}, with which {user} can call {made.address}. Pass it on privately.")


def credentials(access: AccessOption = COORDINATOR_DIR, as_json: JsonOption = False) -> None:
    """List the personal credentials that are in force.

    An administrator sees all of them, and any other user their own.
    """
    with errors_explained(as_json=as_json):
        found = operator_at(access).credentials()
    if as_json:
        say_json({"credentials": [one.model_dump(mode="json") for one in found]})
    elif found:
        rows = [
            (c.id, c.user, f"{c.issued:%Y-%m-%d %H:%M}", f"{c.expires:%Y-%m-%d}") for c in found
        ]
        say_table(("id", "user", "issued", "valid until"), *rows)
    else:
        say("No credential is in force.")


def revoke_credential(
    id: Annotated[
        str,
        typer.Argument(metavar="ID", help="Its id, as `rescind operator credentials` shows it."),
    ],
    access: AccessOption = COORDINATOR_DIR,
) -> None:
    """Revoke a personal credential, from its next call on.

    Only an administrator can revoke that of another user.
    """
    with errors_explained():
        operator_at(access).revoke_credential(id)
    say(f"The credential {id} is revoked.")
