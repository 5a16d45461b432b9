"""Joining, registering data, and setting the policy."""

import asyncio
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rescind.commands.options import SILO_DIR, StateOption, YesOption, confirm
from rescind.commands.silo import local_state
from rescind.output.terminal import errors_explained, note, say, say_table
from rescind.output.units import ROW_UNIT
from rescind_core.errors import InputError
from rescind_core.kinds.risks import RISKS

if TYPE_CHECKING:
    from rescind_silo.data.extracts import UnknownIds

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


def register(
    dataset: Annotated[
        str,
        typer.Argument(
            metavar="DATASET", help="A name for the dataset. Every silo must use the same one."
        ),
    ],
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="The data, or a site file that says where and how to read it."
        ),
    ],
    person: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="The column that holds each person's id, by its name in the jobs.",
        ),
    ] = None,
    rows: Annotated[
        bool,
        typer.Option(
            "--rows",
            help="The data has no id column: protect and erase single rows, by their number. The "
            "file must then never change.",
        ),
    ] = False,
    epsilon: Annotated[
        float | None,
        typer.Option(
            help="The dataset's privacy budget: the most ε that all jobs together may spend."
        ),
    ] = None,
    delta: Annotated[
        float | None,
        typer.Option(help="The budget's δ, 1e-5 by default. It cannot be changed later."),
    ] = None,
    unbounded: Annotated[
        bool,
        typer.Option(
            "--unbounded",
            help="Set no privacy budget, in place of --epsilon. It cannot be changed later.",
        ),
    ] = False,
    columns: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,...",
            help="For a file with no header, its columns' names, as the job's data.columns lists "
            "them.",
        ),
    ] = None,
    yes: YesOption = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Register a dataset, and set its privacy budget.

    Give --person or --rows, and --epsilon or --unbounded. No data leaves the silo until you approve
    a job. Run it again to change the file's path or ε.

    Example: rescind silo register heart heart.csv --person id --epsilon 8
    """
    from rescind_crypto.randomness import LEAST_DELTA
    from rescind_learning.spec.fields import is_dataset_name
    from rescind_ledger.accounting.rdp import bound_for
    from rescind_silo.data.inspection import describe_without_a_job

    with errors_explained():
        if bool(person) == rows:
            raise InputError(
                "It is not clear which rows belong to one person.",
                "Give either --person COLUMN or --rows.",
            )
        if (epsilon is None) != unbounded or not 0 < (1 if epsilon is None else epsilon) <= 1000:
            raise InputError(
                "The dataset needs exactly one valid privacy budget.",
                "Give either --epsilon, above 0 and up to 1000, or --unbounded.",
            )
        if delta is not None and not 0 < delta <= 0.01:
            raise InputError(
                f"δ cannot be {delta:g}.",
                "Give --delta a value above 0 and up to 0.01, and well below one over the number "
                "of persons.",
            )
        if not is_dataset_name(dataset):
            raise InputError(
                "That cannot be a dataset's name.",
                "Give DATASET a name of up to 100 printable characters.",
            )
        silo = local_state.administrator(folder)
        silo.state_dir.connection()
        with silo.state_dir.journal.open() as ledger:
            earlier = ledger.datasets[dataset].cap if dataset in ledger.datasets else None
            promised = ledger.promised(dataset)
        if delta is not None and delta < LEAST_DELTA and not earlier:  # A stored cap keeps its δ.
            raise InputError(
                f"The noise cannot honour δ = {delta:g}.",
                f"Give --delta at least {LEAST_DELTA:g}. A job that trains many weights needs "
                "more.",
            )
        cap = (
            bound_for(epsilon=epsilon, delta=delta or (earlier.delta if earlier else 1e-5))
            if epsilon
            else None
        )
        if cap and earlier:  # The Rényi filter is valid only at the order that it began with.
            cap = cap.model_copy(update={"order": earlier.order})
            if cap.epsilon < earlier.epsilon and not promised.fit(cap):
                confirm(
                    "That budget is too small for the approved jobs. It stops their training, "
                    "and the unlearning for their erasures too.",
                    yes=yes,
                )
        header = tuple(map(str.strip, columns.split(","))) if columns else None
        new, settings = describe_without_a_job(file, person, header), silo.state_dir.settings()
        datasets = settings.unregistered | settings.datasets
        same = [name for name, known in datasets.items() if known.extract == new.extract]
        if same and dataset not in datasets:
            confirm(
                f"{file} is registered as {same[0]}. Under a second name, its persons get a "
                "second cap on ε that adds to the first, and an erasure covers only one of the "
                "names.",
                yes=yes,
            )
        silo.register(dataset, new, cap=cap)
        local_state.sync_ledger(silo.state_dir)
        try:
            silo.extracts(dataset).refresh()
        except InputError as error:
            note(f"Note: {error}")
    limit = f"a budget of ε = {cap.epsilon:g} at δ = {cap.delta:g}" if cap else "no privacy budget"
    say(f"{dataset} is registered, with {limit}. Nothing leaves it until you approve a job.")
    if new.unit == "row":
        say(ROW_UNIT)


def unregister(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="The dataset's name.")],
    folder: StateOption = SILO_DIR,
) -> None:
    """Stop using a dataset that no job needs any more.

    Its file is not touched, and may then be deleted. What its persons have spent is kept, as are
    its erasures, and both hold again if the dataset is registered under the same name.
    """
    with errors_explained():
        silo = local_state.administrator(folder)
        silo.unregister(dataset)
        local_state.sync_ledger(silo.state_dir)
    say(f"{dataset} is unregistered. Its spending and its erasures are kept.")


def accept_extract(
    dataset: local_state.DatasetOption = None,
    same_persons: Annotated[
        bool,
        typer.Option(
            "--same-persons",
            help="The unknown ids are not all new persons: some are known ones under new ids. "
            "Everyone, now and later, then owes the most that anyone has spent.",
        ),
    ] = False,
    yes: YesOption = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Accept a new version of the data that was refused.

    The silo compares each new extract (a new export of a dataset's file) with the last. It refuses
    one that lacks many persons or has ambiguous ids, because erased persons could return under new
    ids, and everyone would get a fresh privacy budget. This command shows the reason, and asks you
    to confirm in the ledger that the unknown ids are new persons.
    """

    def overrule(cause: str) -> "UnknownIds":
        note(f"It was refused, with this error: {cause}")
        budget = (
            "Everyone, now and later, will owe the most that anyone has spent."
            if same_persons
            else "You confirm, in the ledger, that the unknown ids are new persons, who have spent "
            "nothing. If any may be known persons under new ids, use --same-persons."
        )
        confirm(
            "Once it is taken in, each id that is not recognised is a person of its own, even if "
            f"that person was erased under another id. {budget}",
            yes=yes,
        )
        return "same persons" if same_persons else "new persons"

    with errors_explained():
        silo = local_state.administrator(folder)
        dataset = local_state.chosen_dataset(silo.state_dir, dataset)
        silo.extracts(dataset).refresh(overrule)
        faults = silo.faults(dataset)
        local_state.sync_ledger(silo.state_dir)
    for fault in faults:
        note(f"Note: {fault}")
    say(f"The present extract of {dataset} is taken in.")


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
