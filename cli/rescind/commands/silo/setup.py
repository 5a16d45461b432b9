"""Joining, registering data, and setting the policy."""

import asyncio
import re
from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.options import SILO_DIR, StateOption, YesOption, confirm
from rescind.commands.silo import desk
from rescind.output.terminal import errors_explained, note, say, say_table
from rescind.output.units import ROW_UNIT
from rescind_core.errors import InputError
from rescind_core.kinds.risks import RISKS

Switches = Annotated[list[str] | None, typer.Option(metavar="WHAT", help=", ".join(RISKS) + ".")]
ProxyOption = Annotated[
    str | None, typer.Option(metavar="URL", envvar="RESCIND_PROXY", help="Join through this proxy.")
]
AnchorOption = Annotated[
    Path | None,
    typer.Option(metavar="FOLDER", envvar="RESCIND_ANCHOR", help="Not backed up. Else DIR-anchor."),
]


def join(
    invitation: Annotated[Path, typer.Argument(metavar="FILE.invitation")],
    proxy: ProxyOption = None,
    anchor: AnchorOption = None,
    folder: StateOption = SILO_DIR,
) -> None:
    """Make this silo's keys, and get its certificate. The keys never leave it."""
    from rescind_crypto.identity import PublicIdentity
    from rescind_silo.client import enrolment

    with errors_explained():
        invited, folder = enrolment.read_invitation(invitation), folder.resolve()
        anchor = anchor or folder.with_name(f"{folder.name}-anchor")
        state_dir = asyncio.run(enrolment.join(folder, invited, proxy, anchor))
        desk.hand_over(state_dir)
    say(f"{state_dir.name} has joined the coordinator at {invited.address}.")
    say_table(
        ("this silo's fingerprint", state_dir.identity.public.fingerprint),
        ("the coordinator's", PublicIdentity(invited.coordinator).fingerprint),
        ("state", str(folder)),
        ("anchor, to keep out of backups", str(state_dir.settings().anchor)),
    )


def register(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="The same name at every silo.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The data, or a site file.")],
    person: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The id column, as jobs name it.")
    ] = None,
    rows: Annotated[
        bool, typer.Option("--rows", help="The unit is the row, known by its number.")
    ] = False,
    epsilon: Annotated[float | None, typer.Option(help="The cap, over all jobs.")] = None,
    delta: Annotated[float | None, typer.Option(help="1e-5 by default. It is final.")] = None,
    unbounded: Annotated[bool, typer.Option("--unbounded", help="No cap. It is final.")] = False,
    columns: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="The job's data.columns, if it has them.")
    ] = None,
    yes: YesOption = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Register a dataset with its privacy cap. Run it again for a new file or a new ε."""
    from rescind_crypto.randomness import LEAST_DELTA
    from rescind_learning.spec.fields import is_dataset_name
    from rescind_ledger.accounting.rdp import bound_for, fits
    from rescind_silo.data.inspection import describe_without_a_job

    with errors_explained():
        if bool(person) == rows:
            raise InputError(
                "It is not clear who a person is.", "Give either --person COLUMN or --rows."
            )
        if (epsilon is None) != unbounded or not 0 < (1 if epsilon is None else epsilon) <= 1000:
            raise InputError(
                "The dataset needs one cap.",
                "Give --epsilon above 0 and up to 1000, or --unbounded.",
            )
        if delta is not None and not 0 < delta <= 0.01:
            raise InputError(
                f"δ cannot be {delta:g}.", "Keep it well below one over the number of persons."
            )
        if not is_dataset_name(dataset):
            raise InputError(
                "That cannot be a dataset's name.", "Use up to 100 printable characters."
            )
        silo = desk.administrator(folder)
        silo.state_dir.connection()
        with silo.state_dir.journal.open() as ledger:
            earlier = ledger.datasets[dataset].cap if dataset in ledger.datasets else None
            promised = ledger.promised(dataset)
        if delta is not None and delta < LEAST_DELTA and not earlier:  # A stored cap keeps its δ.
            raise InputError(
                f"The noise cannot honour δ = {delta:g}.",
                f"Give at least {LEAST_DELTA:g}. A job that trains many weights needs more.",
            )
        cap = (
            bound_for(epsilon=epsilon, delta=delta or (earlier.delta if earlier else 1e-5))
            if epsilon
            else None
        )
        if cap and earlier:  # The filter holds only at the order that it began with.
            cap = cap.model_copy(update={"order": earlier.order})
            if cap.epsilon < earlier.epsilon and not fits(promised, cap):
                confirm("That cap stops approved jobs, and their erasures' repairs too.", yes=yes)
        header = tuple(map(str.strip, columns.split(","))) if columns else None
        new, datasets = (
            describe_without_a_job(file, person, header),
            silo.state_dir.settings().datasets,
        )
        same = [name for name, known in datasets.items() if known.extract == new.extract]
        if same and dataset not in datasets:
            confirm(
                f"{file} is registered as {same[0]}. Under a second name its persons get a second "
                "cap, and an erasure covers one name only.",
                yes=yes,
            )
        silo.register(dataset, new, cap=cap)
        desk.hand_over(silo.state_dir)
        try:
            silo.extracts(dataset).refresh()
        except InputError as error:
            note(f"Note: {error}")
    limit = f"a cap of ε = {cap.epsilon:g} at δ = {cap.delta:g}" if cap else "no cap"
    say(f"{dataset} is registered, with {limit}. Nothing leaves it until you approve a job.")
    if new.unit == "row":
        say(ROW_UNIT)


def accept_extract(
    dataset: desk.DatasetOption = None, yes: YesOption = False, folder: StateOption = SILO_DIR
) -> None:
    """Take in an extract that has lost many persons, or whose ids are in doubt."""

    def overrule(cause: str) -> bool:
        note(cause)
        confirm(
            "Once it is taken in, each id that is not recognised is a person of its own, even if "
            "that person was erased under another id.",
            yes=yes,
        )
        return True

    with errors_explained():
        silo = desk.administrator(folder)
        dataset = desk.the_dataset(silo.state_dir, dataset)
        silo.extracts(dataset).refresh(overrule)
        faults = silo.faults(dataset)
    for fault in faults:
        note(f"Note: {fault}")
    say(f"The present extract of {dataset} is taken in.")


def policy(
    allow: Switches = None,
    forbid: Switches = None,
    allow_plugin: Annotated[
        str | None, typer.Option(metavar="NAME=FILE.py", help="Let this code run beside the data.")
    ] = None,
    forbid_plugin: Annotated[
        str | None, typer.Option(metavar="NAME", help="Remove it again.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:0.")
    ] = None,
    folder: StateOption = SILO_DIR,
) -> None:
    """Show or change what this silo allows. By default it allows none of these."""
    from rescind_core.file_errors import explained

    with errors_explained():
        changes = dict.fromkeys(allow or (), True) | dict.fromkeys(forbid or (), False)
        if unknown := changes.keys() - set(RISKS):
            raise InputError(
                f"There is no setting {min(unknown)!r}.", f"Choose from {', '.join(RISKS)}."
            )
        silo = desk.administrator(folder)
        plugins = dict(silo.policy().plugins)
        if forbid_plugin and plugins.pop(forbid_plugin, None) is None:
            raise InputError(
                f"No plug-in {forbid_plugin!r} is allowed.", "Check the name's spelling."
            )
        name, _, path = (allow_plugin or "").partition("=")
        if allow_plugin and not (name and path):
            raise InputError(
                "--allow-plugin is not NAME=FILE.", "Use the name that the job gives it."
            )
        with explained(file := Path(path).expanduser()):
            code = file.read_bytes() if allow_plugin else None
        if device:
            silo.set_device(device)
        changed = silo.policy().changed({risk: changes[risk] for risk in RISKS if risk in changes})
        silo.set_policy(changed.model_copy(update={"plugins": plugins}))
        if code is not None:
            silo.allow_plugin(name, code)
        now = silo.policy()
    say_table(
        *(
            (risk, "allowed" if now.allows(risk) else "forbidden", facts.warning)
            for risk, facts in RISKS.items()
        ),
        *((f"plug-in {plugin}", "allowed", digest) for plugin, digest in now.plugins.items()),
        ("device", silo.state_dir.settings().device, ""),
    )


def pin(
    peer: Annotated[str, typer.Argument(metavar="SILO")],
    fingerprint: Annotated[str, typer.Argument(metavar="FINGERPRINT")],
    folder: StateOption = SILO_DIR,
) -> None:
    """Trust a peer by a fingerprint that you have from it directly."""
    with errors_explained():
        if not re.fullmatch("[0-9a-f]{64}", fingerprint := "".join(fingerprint.lower().split())):
            raise InputError("That is no fingerprint.", "Give its 64 hexadecimal digits.")
        desk.administrator(folder).pin(peer, fingerprint)
    say(f"{peer} is pinned.")
