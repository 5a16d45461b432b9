"""Inviting and revoking silos, and managing the console's users."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.operator.calling import call
from rescind.commands.options import COORDINATOR_DIR, StateOption, YesOption, confirm
from rescind.output.terminal import errors_explained, say
from rescind_core.private_files import make_folder, write_private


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
    folder: StateOption = COORDINATOR_DIR,
) -> None:
    """Write an invitation file for each new silo.

    The silo's administrator uses it with `rescind silo join`. It works once, for whoever holds it,
    so pass it on privately. A new invitation for a silo makes its previous one invalid.
    """
    from google.protobuf.json_format import MessageToJson

    from rescind_coordinator.rpc.client import Operator

    with errors_explained():
        make_folder(out)
        for silo in dict.fromkeys(silos):
            invitation = call(folder, partial(Operator.invite, silo=silo, hours=hours))
            write_private(path := out / f"{silo}.invitation", MessageToJson(invitation).encode())
            say(f"Wrote {path}, with which {silo} can join at {invitation.address}.")
    say("Each works once, for whoever holds it, so pass it on privately.")


def revoke(
    silo: Annotated[str, typer.Argument(metavar="NAME", help="The silo's name.")],
    yes: YesOption = False,
    folder: StateOption = COORDINATOR_DIR,
) -> None:
    """Revoke a silo's access to the coordinator, at once.

    What it contributed stays in the models. To take that out, run `rescind operator propose JOB
    erase silo:NAME`.
    """
    with errors_explained():
        confirm(f"{silo} will need a new invitation to return.", yes=yes)
        call(folder, lambda operator: operator.revoke(silo))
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
    folder: StateOption = COORDINATOR_DIR,
) -> None:
    """Add or change a user of the web console.

    It asks for the password. Without a terminal, it reads the password from the first line of
    standard input.
    """
    from rescind_proto import pb

    with errors_explained():
        password = None if sso or keep_password else _password()
        user = pb.User(name=name, role=role, password=password, single_sign_on=sso)
        call(folder, lambda operator: operator.set_user(user))
    say(f"{name} is saved.")


def remove_user(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="The name with which the user signs in.")
    ],
    folder: StateOption = COORDINATOR_DIR,
) -> None:
    """Remove a user of the web console, and sign them out."""
    with errors_explained():
        call(folder, lambda operator: operator.remove_user(name))
    say(f"{name} is removed.")


def _password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")
