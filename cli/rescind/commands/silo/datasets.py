"""Registering a dataset with its budget, accepting a refused extract, and unregistering."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.options import SILO_DIR, StateOption, YesOption
from rescind.commands.silo.calling import DatasetOption, asking, opened
from rescind.output.terminal import errors_explained, note, say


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
    with errors_explained():
        registered = opened(folder).register(
            dataset,
            file,
            person=person,
            rows=rows,
            epsilon=epsilon,
            delta=delta,
            unbounded=unbounded,
            columns=columns.split(",") if columns else None,
            confirm=asking(yes),
        )
    say(str(registered))


def unregister(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="The dataset's name.")],
    folder: StateOption = SILO_DIR,
) -> None:
    """Stop using a dataset that no job needs any more.

    Its file is not touched, and may then be deleted. What its persons have spent is kept, as are
    its erasures, and both hold again if the dataset is registered under the same name.
    """
    with errors_explained():
        opened(folder).unregister(dataset)
    say(f"{dataset} is unregistered. Its spending and its erasures are kept.")


def accept_extract(
    dataset: DatasetOption = None,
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
    with errors_explained():
        silo = opened(folder)
        extract = silo.accept_extract(dataset, same_persons=same_persons, confirm=asking(yes))
    for fault in extract.faults:
        note(f"Note: {fault}")
    say(f"The present extract of {extract.dataset} is taken in.")
