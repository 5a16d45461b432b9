"""Filing erasures and restrictions. No message repeats a person's id."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from rescind.commands.options import METHOD_NAMES, SILO_DIR, StateOption, YesOption
from rescind.commands.silo.calling import DatasetOption, as_dict, asking, opened
from rescind.output.terminal import JsonOption, errors_explained, say, say_json
from rescind_core.errors import InputError

if TYPE_CHECKING:
    from rescind.api.display import Displayed

Persons = Annotated[
    list[str] | None,
    typer.Option(
        "--person",
        metavar="ID",
        help="A person's id, as the data has it. Repeat it for several. Give - to read ids from "
        "standard input, one on each line, which keeps them out of the shell's history.",
    ),
]
Class = Annotated[
    str | None,
    typer.Option("--class", metavar="LABEL", help="A class of the label, by its name in the job."),
]
JobOption = Annotated[
    str | None,
    typer.Option(
        "--job",
        metavar="NAME",
        help="The job whose class you mean. It is needed only if jobs define that class "
        "differently.",
    ),
]
ReferenceOption = Annotated[
    str | None,
    typer.Option(
        metavar="TEXT",
        help="Your own name for the request, such as a ticket's number. It stays at this silo. "
        "Filing the same one again files nothing new.",
    ),
]
OnePerson = Annotated[
    list[str] | None,
    typer.Option(
        "--person", metavar="ID", help="The person's id, or - to read it from standard input."
    ),
]
KnownReference = Annotated[
    str | None,
    typer.Option(
        metavar="TEXT", help="The reference that it was filed with, in place of --person."
    ),
]
Absent = Annotated[
    bool,
    typer.Option(
        "--even-if-absent",
        help="File the request even if the data has no such id, or spells it differently.",
    ),
]


def erase(
    persons: Persons = None,
    label: Class = None,
    silo: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A whole silo: this one, which then leaves its jobs for good, or another that "
            "is gone.",
        ),
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help=f"The unlearning method: {METHOD_NAMES}. See docs/reference/erasure-methods.md.",
        ),
    ] = "auto",
    dataset: DatasetOption = None,
    job: JobOption = None,
    absent: Absent = False,
    reference: ReferenceOption = None,
    untested: Annotated[
        bool,
        typer.Option(
            "--no-membership-test",
            help="After filing, do not test the old models on the persons' rows. `rescind silo "
            "membership` then cannot pass their erasure.",
        ),
    ] = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Erase persons, a class or a silo from a dataset's models.

    Give one of --person, --class and --silo. The rows are out of use here at once. Each job then
    runs an unlearning method if it can, and issues a certificate that says what was done and what
    is guaranteed. It cannot be undone. To erase a class, every silo must file the same request.

    Example: rescind silo erase --person P-1042
    """
    with errors_explained(as_json=as_json):
        filed = opened(folder).erase(
            _ids(persons),
            label=label,
            silo=silo,
            reference=reference,
            method=method,
            dataset=dataset,
            job=job,
            even_if_absent=absent,
            membership_test=not untested,
            confirm=asking(yes),
        )
    _say(filed, as_json=as_json)


def restrict(
    persons: Persons = None,
    label: Class = None,
    dataset: DatasetOption = None,
    job: JobOption = None,
    absent: Absent = False,
    reference: ReferenceOption = None,
    as_json: JsonOption = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Take persons or a class out of use, reversibly.

    A restriction destroys nothing. `rescind silo lift` undoes it, and `rescind silo erase` turns it
    into an erasure.
    """
    with errors_explained(as_json=as_json):
        filed = opened(folder).restrict(
            _ids(persons),
            label=label,
            reference=reference,
            dataset=dataset,
            job=job,
            even_if_absent=absent,
        )
    _say(filed, as_json=as_json)


def lift(
    persons: Persons = None,
    label: Class = None,
    dataset: DatasetOption = None,
    job: JobOption = None,
    as_json: JsonOption = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Undo a restriction, so that the rows are used again."""
    with errors_explained(as_json=as_json):
        filed = opened(folder).lift(_ids(persons), label=label, dataset=dataset, job=job)
    _say(filed, as_json=as_json)


def accept(
    id: Annotated[
        str,
        typer.Argument(metavar="ID", help="The proposal's id, as `rescind silo status` shows it."),
    ],
    yes: YesOption = False,
    as_json: JsonOption = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Sign a request that the operator has proposed.

    It first says what the erasure or restriction would cost each job, and asks.
    """
    with errors_explained(as_json=as_json):
        filed = opened(folder).accept(id, confirm=asking(yes))
    _say(filed, as_json=as_json)


def request(
    reference: KnownReference = None,
    persons: OnePerson = None,
    dataset: DatasetOption = None,
    as_json: JsonOption = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Show how far an erasure or a restriction has come.

    An erasure is pending, and then done. A restriction is in force, lifted or erased. It needs no
    coordinator.

    Example: rescind silo request --reference TICKET-4711 --json
    """
    with errors_explained(as_json=as_json):
        found = opened(folder).request(reference, person=_ids(persons), dataset=dataset)
    _say(found, as_json=as_json)


def receipt(
    persons: OnePerson = None,
    reference: KnownReference = None,
    dataset: DatasetOption = None,
    as_json: JsonOption = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Print the receipt to pass to an erased person.

    It says in plain words what was done and what is guaranteed. It is ready once a model's erasure
    has been certified.
    """
    with errors_explained(as_json=as_json):
        found = opened(folder).receipt(reference, person=_ids(persons), dataset=dataset)
    if as_json:
        say_json({"ok": True} | as_dict(found))
    else:
        say(found.text)


def _say(result: "Displayed", *, as_json: bool) -> None:
    if as_json:
        say_json({"ok": True} | as_dict(result))
    else:
        say(str(result))


def _ids(persons: list[str] | None) -> list[str] | None:
    """Return the ids of --person, which for `-` are read from standard input.

    That keeps them out of the shell's history and the list of processes.
    """
    if persons != ["-"]:
        return persons or None
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(
            "The ids are not UTF-8 text.", "Save them as UTF-8, one on each line."
        ) from None
