"""Registering a dataset with its budget, accepting a refused extract, and unregistering."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rescind.commands.options import SILO_DIR, StateOption, YesOption, confirm
from rescind.commands.silo import local_state
from rescind.output.terminal import errors_explained, note, say
from rescind.output.units import ROW_UNIT
from rescind_core.errors import InputError

if TYPE_CHECKING:
    from rescind_silo.data.extracts import UnknownIds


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
    from rescind_ledger.accounting import reservations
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
            promised = reservations.promised(ledger, dataset)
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
