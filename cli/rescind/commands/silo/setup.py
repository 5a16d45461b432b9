"""Joining a coordinator, setting the policy, and pinning peers."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.options import SILO_DIR, StateOption
from rescind.commands.silo.calling import opened
from rescind.output.terminal import errors_explained, note, say
from rescind_core.errors import InputError
from rescind_core.kinds.risks import RISKS

_RISK_NAMES = ", ".join(RISKS)
ProxyOption = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        envvar="RESCIND_PROXY",
        help="An HTTP proxy through which to reach the coordinator, as http://HOST:PORT. It is "
        "stored when the silo joins.",
    ),
]
AnchorOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER",
        envvar="RESCIND_ANCHOR",
        help="The folder for the anchor: a second copy of the ledger, which shows what a "
        "restored backup lacks. Keep it out of all backups. By default, DIR-anchor.",
    ),
]


def join(
    invitation: Annotated[
        Path,
        typer.Argument(metavar="FILE.invitation", help="The file from `rescind operator invite`."),
    ],
    proxy: ProxyOption = None,
    anchor: AnchorOption = None,
    folder: StateOption = SILO_DIR,
) -> None:
    """Join a coordinator, with the operator's invitation.

    It creates this silo's state folder and keys, and gets a TLS certificate. The private keys are
    never sent. A silo that has joined before gets a new certificate, and keeps all else.
    """
    from rescind.api.silo import Silo

    with errors_explained():
        silo = Silo.join(invitation, folder, proxy=proxy, anchor=anchor, on_note=note)
        say(str(silo.enrolment()))


def policy(
    allow: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WHAT", help=f"A risk to accept: {_RISK_NAMES}. Repeat it for several."
        ),
    ] = None,
    forbid: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WHAT",
            help="A risk to forbid again, named as for --allow. Repeat it for several.",
        ),
    ] = None,
    allow_plugin: Annotated[
        str | None,
        typer.Option(
            metavar="NAME=FILE.py",
            help="Let jobs run this model code on this silo's data. NAME is the plug-in's name "
            "in the job. Read the file first.",
        ),
    ] = None,
    forbid_plugin: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Forbid a plug-in again, and delete this silo's copy of it."
        ),
    ] = None,
    days_between_refreshes: Annotated[
        float | None,
        typer.Option(
            metavar="DAYS",
            help="The least time between two of a job's trainings, 0 by default. Above 25, an "
            "erasure may not become exact within its month.",
        ),
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The device to train on: auto, cpu, cuda or cuda:0."),
    ] = None,
    folder: StateOption = SILO_DIR,
) -> None:
    """Show or change which risks this silo accepts.

    By default it accepts none of them, and runs no plug-in. Without options, it shows the policy
    and explains each risk.
    """
    with errors_explained():
        name, _, path = (allow_plugin or "").partition("=")
        if allow_plugin and not (name and path):
            raise InputError(
                "--allow-plugin is not NAME=FILE.",
                "Write --allow-plugin NAME=FILE.py, with the name that the job gives the plug-in.",
            )
        now = opened(folder).policy(
            allow=allow or (),
            forbid=forbid or (),
            allow_plugins={name: path} if allow_plugin else None,
            forbid_plugins=forbid_plugin or (),
            days_between_refreshes=days_between_refreshes,
            device=device,
        )
    say(str(now))


def pin(
    peer: Annotated[str, typer.Argument(metavar="SILO", help="The other silo's name.")],
    fingerprint: Annotated[
        str,
        typer.Argument(
            metavar="FINGERPRINT", help="Its fingerprint, as `rescind silo status` shows it there."
        ),
    ],
    folder: StateOption = SILO_DIR,
) -> None:
    """Trust another silo's key, by its fingerprint.

    Get the fingerprint from that silo directly, and not through the operator. Approving a job pins
    new silos, so you need this only when a silo's key has changed.
    """
    with errors_explained():
        opened(folder).pin(peer, fingerprint)
    say(f"{peer} is pinned.")
