"""Inviting and revoking silos, and managing the console's users."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.operator.calling import AccessOption, operator_at
from rescind.commands.options import COORDINATOR_DIR, YesOption, confirm
from rescind.output.terminal import errors_explained, say


def invite(
    silos: Annotated[
        list[str], typer.Argument(metavar="NAME...", help="The names of the silos to invite.")
    ],
    out: Annotated[
        Path,
        typer.Option(metavar="FOLDER", help="The folder in which to write each NAME.invitation."),
    ] = Path(),
    hours: Annotated[
        int, typer.Option(min=1, help="For how many hours an invitation is valid.")
    ] = 72,
    access: AccessOption = COORDINATOR_DIR,
) -> None:
    """Write an invitation file for each new silo.

    The silo's administrator uses it with `rescind silo join`. It works once, for whoever holds it,
    so pass it on privately. A new invitation for a silo makes its previous one invalid.
    """
    with errors_explained():
        for silo in dict.fromkeys(silos):
            made = operator_at(access).invite(silo, out, hours=hours)
            say(f"Wrote {made.path}, with which {silo} can join at {made.address}.")
    say("Each works once, for whoever holds it, so pass it on privately.")


def revoke(
    silo: Annotated[str, typer.Argument(metavar="NAME", help="The silo's name.")],
    yes: YesOption = False,
    access: AccessOption = COORDINATOR_DIR,
) -> None:
    """Revoke a silo's access to the coordinator, at once.

    What it contributed stays in the models. To take that out, run `rescind operator propose JOB
    erase silo:NAME`.
    """
    with errors_explained():
        confirm(f"{silo} will need a new invitation to return.", yes=yes)
        operator_at(access).revoke(silo)
    say(f"{silo} is revoked.")


def set_user(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="The name with which the user signs in.")
    ],
    role: Annotated[
        str | None,
        typer.Option(
            "--role",
            metavar="ROLE",
            help="auditor, operator or administrator. A new user needs one.",
        ),
    ] = None,
    sso: Annotated[
        bool,
        typer.Option("--sso", help="The user signs in by single sign-on, and has no password."),
    ] = False,
    keep_password: Annotated[
        bool,
        typer.Option(
            "--keep-password", help="Change only the role, and do not ask for a password."
        ),
    ] = False,
    access: AccessOption = COORDINATOR_DIR,
) -> None:
    """Add or change a user of the web console.

    It asks for the password. Without a terminal, it reads the password from the first line of
    standard input.
    """
    with errors_explained():
        password = None if sso or keep_password else _password()
        operator_at(access).set_user(name, role, password=password, sso=sso)
    say(f"{name} is saved.")


def remove_user(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="The name with which the user signs in.")
    ],
    access: AccessOption = COORDINATOR_DIR,
) -> None:
    """Remove a user, sign them out, and revoke their credentials."""
    with errors_explained():
        operator_at(access).remove_user(name)
    say(f"{name} is removed.")


def _password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")
