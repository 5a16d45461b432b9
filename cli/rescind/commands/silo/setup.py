"""Joining a coordinator, setting the policy, and pinning peers."""

import asyncio
import re
from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.options import SILO_DIR, StateOption
from rescind.commands.silo import local_state
from rescind.output.terminal import errors_explained, say, say_table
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
    from rescind_crypto.identity import PublicIdentity
    from rescind_silo.client import enrolment

    with errors_explained():
        invited, folder = enrolment.read_invitation(invitation), folder.resolve()
        anchor = anchor or folder.with_name(f"{folder.name}-anchor")
        state_dir = asyncio.run(enrolment.join(folder, invited, proxy, anchor))
        local_state.sync_ledger(state_dir)
    say(f"{state_dir.name} has joined the coordinator at {invited.address}.")
    say_table(
        ("this silo's fingerprint", state_dir.identity.public.fingerprint),
        ("the coordinator's", PublicIdentity(invited.coordinator).fingerprint),
        ("state", str(folder)),
        ("anchor, to keep out of backups", str(state_dir.settings().anchor)),
    )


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
    from rescind_core.file_errors import explained

    with errors_explained():
        changes = dict.fromkeys(allow or (), True) | dict.fromkeys(forbid or (), False)
        if unknown := changes.keys() - set(RISKS):
            raise InputError(
                f"There is no setting {min(unknown)!r}.", f"Choose from {', '.join(RISKS)}."
            )
        if not 0 <= (days_between_refreshes or 0) <= 3650:
            raise InputError(
                f"A refresh cannot wait {days_between_refreshes:g} days.",
                "Give --days-between-refreshes a number from 0 to 3650.",
            )
        silo = local_state.administrator(folder)
        plugins = dict(silo.policy().plugins)
        if forbid_plugin and plugins.pop(forbid_plugin, None) is None:
            raise InputError(
                f"No plug-in {forbid_plugin!r} is allowed.",
                "`rescind silo policy` lists the plug-ins that are allowed.",
            )
        name, _, path = (allow_plugin or "").partition("=")
        if allow_plugin and not (name and path):
            raise InputError(
                "--allow-plugin is not NAME=FILE.",
                "Write --allow-plugin NAME=FILE.py, with the name that the job gives the plug-in.",
            )
        with explained(file := Path(path).expanduser()):
            code = file.read_bytes() if allow_plugin else None
        if device:
            silo.set_device(device)
        changed = silo.policy().changed({risk: changes[risk] for risk in RISKS if risk in changes})
        days = (
            changed.days_between_refreshes
            if days_between_refreshes is None
            else days_between_refreshes
        )
        silo.set_policy(
            changed.model_copy(update={"plugins": plugins, "days_between_refreshes": days})
        )
        if code is not None:
            silo.allow_plugin(name, code)
        now = silo.policy()
        if days_between_refreshes is not None:  # The coordinator plans its refreshes by it.
            local_state.sync_ledger(silo.state_dir)
    say_table(
        *(
            (risk, "allowed" if now.allows(risk) else "forbidden", facts.warning)
            for risk, facts in RISKS.items()
        ),
        *((f"plug-in {plugin}", "allowed", digest) for plugin, digest in now.plugins.items()),
        ("days between refreshes", f"at least {now.days_between_refreshes:g}", ""),
        ("device", silo.state_dir.settings().device, ""),
    )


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
        if not re.fullmatch("[0-9a-f]{64}", fingerprint := "".join(fingerprint.lower().split())):
            raise InputError(
                "FINGERPRINT is no fingerprint.",
                "Give the 64 hexadecimal digits that `rescind silo status` shows at that silo.",
            )
        local_state.administrator(folder).pin(peer, fingerprint)
    say(f"{peer} is pinned.")
