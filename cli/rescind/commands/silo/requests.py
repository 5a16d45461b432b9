"""Filing erasures and restrictions. No message repeats a person's id."""

import asyncio
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rescind.commands.options import SILO_DIR, StateOption, YesOption, confirm
from rescind.commands.silo import desk
from rescind.output.terminal import errors_explained, note, say
from rescind_core.errors import InputError, RescindError

if TYPE_CHECKING:
    from rescind_core.kinds.methods import Method, Scope
    from rescind_learning.spec.data_spec import Data
    from rescind_silo.admin.actions import Administrator

Persons = Annotated[
    list[str] | None,
    typer.Option(
        "--person", metavar="ID", help="Repeat. With -, ids are read from standard input."
    ),
]
Class = Annotated[str | None, typer.Option("--class", metavar="LABEL", help="As a job names it.")]
JobOption = Annotated[
    str | None, typer.Option("--job", metavar="NAME", help="Whose class, if jobs differ on it.")
]
Absent = Annotated[
    bool,
    typer.Option("--even-if-absent", help="File it for an id that the data lacks, or respells."),
]
_FINAL = "An erasure cannot be undone."
_LISTED = 50


def erase(
    persons: Persons = None,
    label: Class = None,
    silo: Annotated[
        str | None, typer.Option(metavar="NAME", help="This one, or one that is gone.")
    ] = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="See docs/reference/erasure-methods.md.")
    ] = "auto",
    dataset: desk.DatasetOption = None,
    job: JobOption = None,
    absent: Absent = False,
    yes: YesOption = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Take persons, a class or a silo out of every model of a dataset."""
    from rescind.targets import read_method

    with errors_explained():
        if [bool(persons), label is not None, silo is not None].count(True) != 1:
            raise InputError(
                "It is not clear what to erase.", "Give one of --person, --class and --silo."
            )
        chosen, own = read_method(method), desk.administrator(folder)
        dataset = desk.the_dataset(own.state_dir, dataset)
        if silo is None:
            _file(own, dataset, "erase", persons, label, job, chosen, yes=yes, checked=not absent)
            return
        _say_what_follows(own, dataset, "silo", restricts=False)
        confirm(f"{_FINAL} {silo} leaves every job on {dataset} for good.", yes=yes)
        _conclude(own, [own.requests(dataset).erase_silo(silo, chosen)])


def restrict(
    persons: Persons = None,
    label: Class = None,
    dataset: desk.DatasetOption = None,
    job: JobOption = None,
    absent: Absent = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Take persons or a class out of use, so that it can be lifted. `erase` seals it."""
    with errors_explained():
        own = desk.administrator(folder)
        _file(
            own,
            desk.the_dataset(own.state_dir, dataset),
            "restrict",
            persons,
            label,
            job,
            checked=not absent,
        )


def lift(
    persons: Persons = None,
    label: Class = None,
    dataset: desk.DatasetOption = None,
    job: JobOption = None,
    folder: StateOption = SILO_DIR,
) -> None:
    """Undo a restriction."""
    with errors_explained():
        own = desk.administrator(folder)
        _file(own, desk.the_dataset(own.state_dir, dataset), "lift", persons, label, job)


def accept(
    id: Annotated[str, typer.Argument(metavar="ID", help="As `status` shows it.")],
    yes: YesOption = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Sign the request that the operator has proposed."""
    from rescind_silo.admin import inbox

    with errors_explained():
        own = desk.administrator(folder)
        if (proposal := asyncio.run(inbox.fetch(own.state_dir)).proposals.get(id)) is None:
            raise InputError(
                f"No open proposal has the id {id}.",
                "Take it from `rescind silo status` here, and not from the operator's list.",
            )
        for text in inbox.consequences_of(own.state_dir, proposal):
            note(text)
        final = f" {_FINAL}" * (proposal.action == "erase")
        confirm(f"This will {inbox.describe(own.state_dir, proposal)}.{final}", yes=yes)
        _conclude(own, [inbox.accept(own.state_dir, proposal)])


def receipt(
    persons: Persons = None, dataset: desk.DatasetOption = None, folder: StateOption = SILO_DIR
) -> None:
    """Print the receipt to pass to an erased person."""
    with errors_explained():
        own, ids = desk.administrator(folder), _ids(persons)
        filing = own.requests(desk.the_dataset(own.state_dir, dataset))
        if len(ids) != 1 or not filing.is_erased(ids[0]):
            raise InputError(
                "No erasure was filed for that one person.", "Give --person once, and check the id."
            )
        if (path := filing.receipt(ids[0])) is None:
            raise RescindError(
                "The person's rows are out of use, but no model has been certified yet.",
                "Try again later. If no job was approved before the request, no model had them.",
            )
    say(path.read_text("utf-8").strip())


def require_known(own: "Administrator", dataset: str, ids: list[str]) -> None:
    """A mistyped id would get a true-looking receipt, and leave the real person in."""
    remedy = "If the rows were deleted and the id is right, pass --even-if-absent."
    try:
        found = own.extracts(dataset).look_up(ids)
    except InputError as error:
        raise InputError(
            f"The ids cannot be checked. {error.cause}", f"{error.remedy} {remedy}"
        ) from None
    if absent := _places(not one.is_present for one in found):
        which = "that id" if len(ids) == 1 else f"the ids in these places of your list: {absent}"
        raise InputError(
            f"Nothing was filed, as {dataset} has nobody with {which}.",
            f"Give each id alone and as the data has it. {remedy}",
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
    own: "Administrator", dataset: str, scope: "Scope", *, restricts: bool
) -> None:
    from rescind_silo.admin import inbox

    for text in inbox.consequences(own.state_dir, dataset, scope, restricts=restricts):
        note(text)


def _file(
    own: "Administrator",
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
    filing = own.requests(dataset)
    if label is not None:
        data, name = _class(_layouts(own, dataset, job), label)
        if action != "lift":
            _say_what_follows(own, dataset, "class", restricts=action == "restrict")
        confirm(f"{_FINAL} It takes the class {name!r} out once every silo has filed it.", yes=yes)
        by_class = {"restrict": filing.restrict_class, "lift": filing.lift_class}.get(action)
        _conclude(
            own, [by_class(data, name) if by_class else filing.erase_class(data, name, method)]
        )
        return
    ids = _ids(persons)
    if checked:
        require_known(own, dataset, ids)
    if action == "restrict":
        _say_what_follows(own, dataset, "person", restricts=True)
    unit = own.state_dir.registration(dataset).unit
    confirm(f"{_FINAL} {unit.title()}s to be erased: {len(ids)}.", yes=yes)
    by_person = {"restrict": filing.restrict_persons, "lift": filing.lift_persons}.get(action)
    _conclude(own, by_person(ids) if by_person else filing.erase_persons(ids, method))


def _conclude(own: "Administrator", new: list[bool]) -> None:
    desk.hand_over(own.state_dir)
    old = f" {new.count(False)} changed nothing, as that was so before." * (not all(new))
    say(
        f"Filed: {sum(new)}.{old} It holds here at once, and `rescind silo status` shows "
        "what follows."
    )


def _ids(persons: list[str] | None) -> list[str]:
    """From standard input, they reach neither the shell's history nor the list of processes."""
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
            "Give one on each line, as UTF-8 text.",
        )
    return ids


def _layouts(own: "Administrator", dataset: str, job: str | None) -> "list[Data]":
    with own.state_dir.journal.open() as ledger:
        jobs = [
            d
            for d, one in ledger.approvals.items()
            if one.dataset == dataset and job in (None, one.job)
        ]
    return [own.state_dir.job(digest).spec.data for digest in jobs if own.state_dir.has_job(digest)]


def _class(layouts: "list[Data]", label: str) -> "tuple[Data, str]":
    from rescind_learning.spec.cells import Vocabulary

    found = {}
    for data in layouts:
        names = list(data.label.classes)
        if (index := Vocabulary([name] for name in names).find(label)) is not None:
            found[data.label_column, names[index], data.label.classes[names[index]]] = (
                data,
                names[index],
            )
    if len(found) != 1:
        known = ", ".join(sorted({name for data in layouts for name in data.label.classes}))
        raise InputError(
            f"Approved jobs differ on the class {label!r}."
            if found
            else f"No approved job has a class {label!r}.",
            "Name one with --job." if found else f"Choose from: {known or 'none'}.",
        )
    return found.popitem()[1]
