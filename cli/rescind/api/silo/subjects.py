"""Reading whom or what a request is for. No message repeats a person's id."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Integral
from typing import Any, SupportsIndex
from uuid import UUID

from rescind_core.errors import InputError
from rescind_learning.spec.cells import Vocabulary
from rescind_learning.spec.data_spec import Data
from rescind_ledger.wording import some_of
from rescind_silo.admin.actions import Administrator
from rescind_silo.storage.state_dir import StateDir

Ids = str | SupportsIndex | UUID | Iterable[Any]
"""One id or several, such as a list or a data frame's column."""

_LISTED = 50


def read_ids(given: Ids) -> list[str]:
    """Return the ids as text. Raise for any value that would become the text of no id."""
    if isinstance(given, bytes | Mapping) or hasattr(given, "columns"):
        raise InputError(
            f"A {type(given).__name__} is no list of ids.", "Give one id, a list or one column."
        )
    values: Any = given.to_pylist() if hasattr(given, "to_pylist") else given
    several = isinstance(values, Iterable) and not isinstance(values, str)
    ids = [_as_text(value) for value in (values if several else [values])]
    if wrong := _places(id is None for id in ids):
        raise InputError(
            f"These places of your list hold a missing value, or no text or whole number: {wrong}.",
            "Give each id as the data has it. Read a column of long numbers as text.",
        )
    found = [id for id in ids if id and id.strip()]
    # Control characters are a sign of another encoding, such as UTF-16.
    if not found or any(c < " " and c != "\t" for id in found if not id.isprintable() for c in id):
        raise InputError(
            "There is no id, or one holds a character that cannot be seen.",
            "Give --person an id, or give `--person -` UTF-8 text with one id on each line.",
        )
    return found


def _as_text(value: object) -> str | None:
    if isinstance(value, str | UUID) or (isinstance(value, Decimal) and value.is_finite()):
        return str(value)
    # A column of numbers turns into floats once it has a gap. Above 2⁵³, those are other ids.
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    if is_whole or (isinstance(value, Integral) and not isinstance(value, bool)):
        return str(int(value))  # type: ignore[call-overload]
    return None


def require_known(admin: Administrator, dataset: str, ids: list[str]) -> None:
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
    dataset = f"{dataset} at {admin.state_dir.name}"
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
    return some_of(places, _LISTED)


def find_class(state_dir: StateDir, dataset: str, label: str, job: str | None) -> tuple[Data, str]:
    """Return the class that a label means: a job's data section, and the class's name in it."""
    with state_dir.journal.open() as ledger:
        jobs = [
            digest
            for digest, one in ledger.approvals.items()
            if one.dataset == dataset and job in (None, one.job)
        ]
    sections = [state_dir.job(digest).spec.data for digest in filter(state_dir.has_job, jobs)]
    found = {}
    for data in sections:
        names = list(data.label.classes)
        if (index := Vocabulary([name] for name in names).find(label)) is not None:
            name = names[index]
            found[data.label_column, name, data.label.classes[name]] = data, name
    if len(found) != 1:
        known = ", ".join(sorted({name for data in sections for name in data.label.classes}))
        raise InputError(
            f"Approved jobs differ on the class {label!r}."
            if found
            else f"No approved job has a class {label!r}.",
            "Name one with --job." if found else f"Choose from: {known or 'none'}.",
        )
    return found.popitem()[1]
