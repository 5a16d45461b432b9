"""Filing erasures and restrictions. No message repeats a person's id."""

import asyncio
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rescind.commands.options import METHOD_NAMES, SILO_DIR, StateOption, YesOption, confirm
from rescind.commands.silo import local_state
from rescind.old_models import testing_the_old_models
from rescind.output.terminal import errors_explained, note, say
from rescind_core.errors import InputError, RescindError

if TYPE_CHECKING:
    from rescind_core.kinds.methods import Method, Scope
    from rescind_learning.spec.data_spec import Data
    from rescind_silo.admin.actions import Administrator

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
Absent = Annotated[
    bool,
    typer.Option(
        "--even-if-absent",
        help="File the request even if the data has no such id, or spells it differently.",
    ),
]
_FINAL = "An erasure cannot be undone."
_LISTED = 50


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
    dataset: local_state.DatasetOption = None,
    job: JobOption = None,
    absent: Absent = False,
    untested: Annotated[
        bool,
        typer.Option(
            "--no-membership-test",
            help="After filing, do not test the old models on the persons' rows. `rescind silo "
            "membership` then cannot pass their erasure.",
        ),
    ] = False,
    yes: YesOption = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Erase persons, a class or a silo from a dataset's models.

    Give one of --person, --class and --silo. The rows are out of use here at once. Each job then
    runs an unlearning method if it can, and issues a certificate that says what was done and what
    is guaranteed. It cannot be undone. To erase a class, every silo must file the same request.

    Example: rescind silo erase --person P-1042
    """
    from rescind.targets import read_method

    with errors_explained():
        if [bool(persons), label is not None, silo is not None].count(True) != 1:
            raise InputError(
                "It is not clear what to erase.", "Give one of --person, --class and --silo."
            )
        chosen, admin = read_method(method), local_state.administrator(folder)
        dataset = local_state.chosen_dataset(admin.state_dir, dataset)
        if silo is None:
            tested, known = [admin.state_dir] if persons and not untested else [], not absent
            with testing_the_old_models(tested, dataset):
                _file(admin, dataset, "erase", persons, label, job, chosen, yes=yes, checked=known)
            return
        _say_what_follows(admin, dataset, "silo", restricts=False)
        confirm(f"{_FINAL} {silo} leaves every job on {dataset} for good.", yes=yes)
        _conclude(admin, [admin.requests(dataset).erase_silo(silo, chosen)])


def restrict(
    persons: Persons = None,
    label: Class = None,
    dataset: local_state.DatasetOption = None,
    job: JobOption = None,
    absent: Absent = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Take persons or a class out of use, reversibly.

    A restriction destroys nothing. `rescind silo lift` undoes it, and `rescind silo erase` turns it
    into an erasure.
    """
    with errors_explained():
        admin = local_state.administrator(folder)
        _file(
            admin,
            local_state.chosen_dataset(admin.state_dir, dataset),
            "restrict",
            persons,
            label,
            job,
            checked=not absent,
        )


def lift(
    persons: Persons = None,
    label: Class = None,
    dataset: local_state.DatasetOption = None,
    job: JobOption = None,
    folder: StateOption = SILO_DIR,
) -> None:
    """Undo a restriction, so that the rows are used again."""
    with errors_explained():
        admin = local_state.administrator(folder)
        _file(
            admin, local_state.chosen_dataset(admin.state_dir, dataset), "lift", persons, label, job
        )


def accept(
    id: Annotated[
        str,
        typer.Argument(metavar="ID", help="The proposal's id, as `rescind silo status` shows it."),
    ],
    yes: YesOption = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Sign a request that the operator has proposed.

    It first says what the erasure or restriction would cost each job, and asks.
    """
    from rescind_silo.admin import inbox

    with errors_explained():
        admin = local_state.administrator(folder)
        if (proposal := asyncio.run(inbox.fetch(admin.state_dir)).proposals.get(id)) is None:
            raise InputError(
                f"No open proposal has the id {id}.",
                "Take it from `rescind silo status` here, and not from the operator's list.",
            )
        for text in inbox.consequences_of(admin.state_dir, proposal):
            note(text)
        final = f" {_FINAL}" * (proposal.action == "erase")
        confirm(f"This will {inbox.describe(admin.state_dir, proposal)}.{final}", yes=yes)
        _conclude(admin, [inbox.accept(admin.state_dir, proposal)])


def receipt(
    persons: Annotated[
        list[str] | None,
        typer.Option(
            "--person",
            metavar="ID",
            help="The erased person's id, or - to read it from standard input.",
        ),
    ] = None,
    dataset: local_state.DatasetOption = None,
    folder: StateOption = SILO_DIR,
) -> None:
    """Print the receipt to pass to an erased person.

    It says in plain words what was done and what is guaranteed. It is ready once a model's erasure
    has been certified.
    """
    with errors_explained():
        admin, ids = local_state.administrator(folder), _ids(persons)
        filing = admin.requests(local_state.chosen_dataset(admin.state_dir, dataset))
        if len(ids) != 1 or not filing.is_erased(ids[0]):
            raise InputError(
                "No erasure was filed for that one person.",
                "Give --person once, with the id that you gave to `rescind silo erase`.",
            )
        if (path := filing.receipt(ids[0])) is None:
            raise RescindError(
                "The person's rows are out of use, but no model has been certified yet.",
                "Run it again once `rescind silo status` shows a receipt. If no job was approved "
                "before the request, no model was trained on them.",
            )
    say(path.read_text("utf-8").strip())


def require_known(admin: "Administrator", dataset: str, ids: list[str]) -> None:
    """Raise unless the dataset has each id, exactly as it is spelt.

    A mistyped id would get a receipt that looks true, and leave the real person in the model.
    """
    remedy = "If the rows were deleted and the id is right, pass --even-if-absent."
    try:
        found = admin.extracts(dataset).look_up(ids)
    except InputError as error:
        raise InputError(
            f"The ids cannot be checked. {error.cause}", f"{error.remedy} {remedy}"
        ) from None
    if absent := _places(not one.is_present for one in found):
        which = "that id" if len(ids) == 1 else f"the ids in these places of your list: {absent}"
        raise InputError(
            f"Nothing was filed, as {dataset} has nobody with {which}.",
            f"Give one id to each --person, as the data has it. {remedy}",
        )
    if respelt := _places(not one.is_exact for one in found):
        which = "that id" if len(ids) == 1 else f"the ids in these places of your list: {respelt}"
        raise InputError(
            f"Nothing was filed, as {dataset} has only another spelling of {which}.",
            "Give each id as the data has it: 007 may not be 7. If it is the same person, pass "
            "--even-if-absent, and the request is for them.",
        )


def _places(marked: Iterable[bool]) -> str:
    places = [str(place) for place, is_marked in enumerate(marked, start=1) if is_marked]
    more = f" and {len(places) - _LISTED:,} more" * (len(places) > _LISTED)
    return ", ".join(places[:_LISTED]) + more


def _say_what_follows(
    admin: "Administrator",
    dataset: str,
    scope: "Scope",
    *,
    restricts: bool,
    method: "Method | None" = None,
) -> None:
    from rescind_silo.admin import inbox

    for text in inbox.consequences(
        admin.state_dir, dataset, scope, restricts=restricts, method=method
    ):
        note(text)


def _file(
    admin: "Administrator",
    dataset: str,
    action: Literal["erase", "restrict", "lift"],
    persons: list[str] | None,
    label: str | None,
    job: str | None,
    method: "Method | None" = None,
    *,
    yes: bool = True,
    checked: bool = False,
) -> None:
    if bool(persons) == (label is not None):
        raise InputError(f"It is not clear what to {action}.", "Give either --person or --class.")
    filing = admin.requests(dataset)
    if label is not None:
        data, name = _class(_data_sections(admin, dataset, job), label)
        if action != "lift":
            _say_what_follows(admin, dataset, "class", restricts=action == "restrict")
        confirm(f"{_FINAL} It takes the class {name!r} out once every silo has filed it.", yes=yes)
        by_class = {"restrict": filing.restrict_class, "lift": filing.lift_class}.get(action)
        _conclude(
            admin, [by_class(data, name) if by_class else filing.erase_class(data, name, method)]
        )
        return
    ids = _ids(persons)
    if checked:
        require_known(admin, dataset, ids)
    if action != "lift":
        _say_what_follows(admin, dataset, "person", restricts=action == "restrict", method=method)
    unit = admin.state_dir.registration(dataset).unit
    confirm(f"{_FINAL} {unit.title()}s to be erased: {len(ids)}.", yes=yes)
    by_person = {"restrict": filing.restrict_persons, "lift": filing.lift_persons}.get(action)
    _conclude(admin, by_person(ids) if by_person else filing.erase_persons(ids, method))


def _conclude(admin: "Administrator", new: list[bool]) -> None:
    local_state.sync_ledger(admin.state_dir)
    old = f" {new.count(False)} changed nothing, being already so." * (not all(new))
    say(
        f"Filed: {sum(new)}.{old} This silo applies that at once, and `rescind silo status` shows "
        "its progress."
    )


def _ids(persons: list[str] | None) -> list[str]:
    """Return the ids of --person, which for `-` are read from standard input.

    That keeps them out of the shell's history and the list of processes.
    """
    if persons == ["-"]:
        try:
            persons = sys.stdin.buffer.read().decode("utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise InputError(
                "The ids are not UTF-8 text.", "Save them as UTF-8, one on each line."
            ) from None
    ids = [id for id in persons or () if id.strip()]
    # Control characters are a sign of another encoding, such as UTF-16.
    if not ids or any(c < " " and c != "\t" for id in ids if not id.isprintable() for c in id):
        raise InputError(
            "There is no id, or one holds a character that cannot be seen.",
            "Give --person an id, or give `--person -` UTF-8 text with one id on each line.",
        )
    return ids


def _data_sections(admin: "Administrator", dataset: str, job: str | None) -> "list[Data]":
    with admin.state_dir.journal.open() as ledger:
        jobs = [
            d
            for d, one in ledger.approvals.items()
            if one.dataset == dataset and job in (None, one.job)
        ]
    return [
        admin.state_dir.job(digest).spec.data for digest in jobs if admin.state_dir.has_job(digest)
    ]


def _class(sections: "list[Data]", label: str) -> "tuple[Data, str]":
    """Return the class that --class means: a job's data section, and the class's name in it."""
    from rescind_learning.spec.cells import Vocabulary

    found = {}
    for data in sections:
        names = list(data.label.classes)
        if (index := Vocabulary([name] for name in names).find(label)) is not None:
            found[data.label_column, names[index], data.label.classes[names[index]]] = (
                data,
                names[index],
            )
    if len(found) != 1:
        known = ", ".join(sorted({name for data in sections for name in data.label.classes}))
        raise InputError(
            f"Approved jobs differ on the class {label!r}."
            if found
            else f"No approved job has a class {label!r}.",
            "Name one with --job." if found else f"Choose from: {known or 'none'}.",
        )
    return found.popitem()[1]
