"""A registered file as one job reads it: in memory only, and by person."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rescind_crypto.errors import InputError
from rescind_crypto.hashing import content_digest
from rescind_crypto.pseudonyms import Pseudonyms
from rescind_learning.cells import Vocabulary, fold, trim
from rescind_learning.encoding import NO_LABEL, Encoder, read_source
from rescind_learning.persons import Examples, Persons
from rescind_learning.reading import explained
from rescind_learning.source import Column, Source
from rescind_learning.spec import Data
from rescind_ledger.silo_entries import ErasedClass
from rescind_silo.access import Access
from rescind_silo.home import Registration

_MANGLED = re.compile(r"\d([.,]\d+)?[Ee]\+\d+|#N/A|#[A-Z/0]+[!?]")


def file_digest(path: Path) -> str:
    with explained(path):
        return content_digest(path.read_bytes())


class Dataset:
    def __init__(
        self,
        registration: Registration,
        data: Data,
        pseudonyms: Pseudonyms,
        erased_columns: Collection[str] = (),
    ) -> None:
        """`erased_columns` are those in which a class was erased, for this job or another."""
        _require_same_persons(registration, data)
        person = registration.person
        source = read_source(
            registration.path, data, [*filter(None, [person]), data.label_column, *erased_columns]
        )
        # Checked after reading, so that a file changed meanwhile is caught.
        if registration.digest and file_digest(registration.path) != registration.digest:
            raise InputError(
                f"{registration.path} has changed since it was registered. Its persons are known "
                "by row number, so erasures and holdouts would now hit other people.",
                "Put back the registered file. To refresh a file over time, give it an id column.",
            )
        encoder = Encoder(source, data)
        self._inputs = encoder.inputs()
        self._labels = encoder.labels()
        self.notes = encoder.notes
        self._columns = {name: source.columns[name] for name in erased_columns}

        places: dict[str, int] = {}
        ids = _ids(source, person, data)
        self._owners = ids.map(lambda cell: places.setdefault(trim(cell), len(places)), np.intp)
        self._places = {pseudonyms.tag(name): place for name, place in places.items()}
        self._positions = np.array([pseudonyms.position(name) for name in places])

    def knows(self, tag: str) -> bool:
        return tag in self._places

    def has_class(self, output: int) -> bool:
        return bool((self._labels == output).any())

    def persons(self, cohort: tuple[float, float], access: Access) -> Persons:
        """Return what a task may read, with the rows to forget marked."""
        in_cohort = (cohort[0] <= self._positions) & (self._positions < cohort[1])
        closed_classes = [one for one in access.classes if one not in access.forgotten_classes]
        closed = self._rows_of(closed_classes) | self._rows_owned_by(
            access.persons - access.forgotten_persons
        )
        forget = self._rows_of(access.forgotten_classes) | self._rows_owned_by(
            access.forgotten_persons
        )
        forget |= access.forgets_everyone
        readable = in_cohort[self._owners] & (self._labels != NO_LABEL) & ~closed
        if access.only_forgotten:
            readable &= forget
        examples = Examples(inputs=self._inputs, labels=self._labels, forget=forget)
        return Persons(examples, self._owners, readable)

    def _rows_owned_by(self, tags: Collection[str]) -> NDArray[np.bool_]:
        return np.isin(self._owners, [self._places[tag] for tag in tags if tag in self._places])

    def _rows_of(self, classes: Collection[ErasedClass]) -> NDArray[np.bool_]:
        rows = np.zeros(len(self._labels), np.bool_)
        for erased in classes:
            vocabulary = Vocabulary([erased.values, erased.other_values])
            rows |= self._columns[erased.column].map(vocabulary.find, np.float64) == 0
        return rows


def _require_same_persons(registration: Registration, data: Data) -> None:
    """A job that could choose the id column could split one person into many."""

    def identification(source: Registration | Data) -> tuple[str, list[str]]:
        return fold(source.person or ""), [fold(name) for name in source.columns or ()]

    if data.image and not data.person:
        return  # An .npz says for itself whether it has ids.
    if identification(registration) != identification(data):
        raise InputError(
            f"{registration.path} is registered with the id column {registration.person!r} and the "
            f"columns {registration.columns}; the job has {data.person!r} and {data.columns}.",
            "Change data.person and data.columns to match. A job cannot change who is a person.",
        )


def _ids(source: Source, person: str | None, data: Data) -> Column:
    if person is None:
        return Column(map(str, range(1, len(source.lines) + 1)))
    blank = {"", *(fold(marker) for marker in data.missing if not marker.strip().isdigit())}
    for cell in source.columns[person].texts:
        if fold(cell) in blank:
            raise InputError(
                f"{source.place(person, cell)}: the id is missing.",
                "Fill it in or remove the row. A row with no person could never be erased.",
            )
        if _MANGLED.fullmatch(cell.strip()):
            raise InputError(
                f"{source.place(person, cell)}: a spreadsheet has turned an id into {cell!r}.",
                "Export the file again, with that column formatted as text.",
            )
    return source.columns[person]
