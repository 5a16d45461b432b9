"""A registered file as one job reads it: in memory only, and by person."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rescind_crypto.errors import InputError
from rescind_crypto.hashing import stream_digest
from rescind_crypto.pseudonyms import Pseudonyms
from rescind_learning.cells import Vocabulary, fold, trim
from rescind_learning.data_spec import Data
from rescind_learning.drafting import read_all
from rescind_learning.encoding import Encoder, has_label
from rescind_learning.persons import Inputs, Persons, Rows
from rescind_learning.reading import explained
from rescind_learning.sources import read_source
from rescind_learning.sources.site import Extract
from rescind_learning.sources.source import Column, Source
from rescind_ledger.silo_entries import ErasedClass
from rescind_silo.access import Access
from rescind_silo.home import Registration

_MANGLED = re.compile(r"\d([.,]\d+)?[Ee]\+\d+|#N/A|#[A-Z/0]+[!?]")
_KEPT_AS_TEXT = re.compile(r'="(.*)"|\'(.*)')

log = logging.getLogger(__name__)


def file_digest(path: Path) -> str:
    with explained(path), path.open("rb") as file:
        return stream_digest(iter(lambda: file.read(1 << 20), b""))


@dataclass(frozen=True)
class _NeverFailing:
    """An image that has gone bad counts as black, because an error would tell who was drawn."""

    inputs: Inputs

    @property
    def shape(self) -> tuple[int, ...]:
        return self.inputs.shape

    def __getitem__(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        try:
            return np.nan_to_num(self.inputs[rows], copy=False)
        except MemoryError:  # No fault of an image.
            raise
        except Exception:  # An image's decoder may raise anything.
            if len(rows) > 1:
                return np.concatenate([self[one] for one in rows[:, None]])
            log.warning("an image cannot be read, and counts as black: `rescind check` names it")
            return np.zeros((1, *self.shape[1:]), np.float32)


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
            registration.extract,
            data,
            [*filter(None, [person]), data.label_column, *erased_columns],
        )
        # Checked after reading, so that a file changed meanwhile is caught.
        if registration.digest and file_digest(registration.path) != registration.digest:
            raise InputError(
                f"{registration.path} has changed since it was registered. Its persons are known "
                "by row number, so erasures and holdouts would now hit other people.",
                "Put back the registered file. To refresh a file over time, give it an id column.",
            )
        self.encoder = Encoder(source, data)
        self._inputs = _NeverFailing(self.encoder.rows) if data.image else self.encoder.rows
        self._labels = self.encoder.labels()
        self._columns = {name: source.columns[name] for name in erased_columns}

        self._pseudonyms = pseudonyms
        self._ids: dict[str, int] = {}
        self._owners = _ids(source, person, [*data.missing, *registration.site.missing]).map(
            lambda cell: self._ids.setdefault(trim(cell), len(self._ids)), np.intp
        )

    def check(self) -> list[str]:
        """Read every image too, and return notes on what was tolerated."""
        self.encoder.read_everything()
        return self.encoder.notes

    @cached_property
    def _positions(self) -> NDArray[np.float64]:
        return np.array([self._pseudonyms.position(id) for id in self._ids])

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        """By tag. A request finds an id as it is stored, and as a spreadsheet shows it."""
        places = defaultdict(list)
        for id, place in self._ids.items():
            for spelling in {id, _as_shown(id)}:
                places[self._pseudonyms.tag(spelling)].append(place)
        return dict(places)

    def knows(self, tag: str) -> bool:
        return tag in self._places

    def has_class(self, output: int) -> bool:
        return bool((self._labels == output).any())

    def persons(
        self, cohort: tuple[float, float], access: Access, *, as_cells: bool = False
    ) -> Persons:
        """Return what a task may read, with the rows to forget marked. Statistics read cells."""
        in_cohort = (cohort[0] <= self._positions) & (self._positions < cohort[1])
        closed_classes = [one for one in access.classes if one not in access.forgotten_classes]
        closed = self._rows_of(closed_classes) | self._rows_owned_by(
            access.persons - access.forgotten_persons
        )
        forget = self._rows_of(access.forgotten_classes) | self._rows_owned_by(
            access.forgotten_persons
        )
        forget |= access.forgets_everyone
        readable = in_cohort[self._owners] & has_label(self._labels) & ~closed
        if access.only_forgotten:
            readable &= forget
        inputs = self.encoder.cells if as_cells else self._inputs
        return Persons(
            Rows(inputs=inputs, labels=self._labels, forget=forget), self._owners, readable
        )

    def _rows_owned_by(self, tags: Collection[str]) -> NDArray[np.bool_]:
        return np.isin(self._owners, [place for tag in tags for place in self._places.get(tag, ())])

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
        return  # Images say for themselves whether they have ids.
    if identification(registration) != identification(data):
        raise InputError(
            f"{registration.path} is registered with {_naming(registration)}, and the job has "
            f"{_naming(data)}.",
            "A job cannot change who is a person. Correct its data.person and data.columns. Or, if "
            "no job was approved on this dataset, register it again with the job's names.",
        )


def _naming(source: Registration | Data) -> str:
    ids = f"the id column {source.person!r}" if source.person else "no id column"
    return ids + (f" among the columns {', '.join(source.columns)}" if source.columns else "")


def read_with_its_header(registration: Registration) -> Source:
    """Read every column, where no job says which are needed."""
    path, site = registration.extract
    headed = site.model_copy(update={"header": site.header or registration.columns})
    return read_all(Extract(path, headed), [registration.person] if registration.person else [])


def ids_in(registration: Registration) -> set[str]:
    """Return each spelling by which a request would find somebody."""
    source, person = read_with_its_header(registration), registration.person
    ids = _ids(source, person and registration.site.name_of(person), registration.site.missing)
    return {spelling for id in map(trim, ids.texts) for spelling in (id, _as_shown(id))}


def _as_shown(id: str) -> str:
    """Drop invisible characters, and the marks with which a spreadsheet keeps a number as text."""
    if not id.isascii():
        id = "".join(c for c in id if unicodedata.category(c) != "Cf").strip()
    marked = _KEPT_AS_TEXT.fullmatch(id)
    return trim(marked[1] or marked[2] or id) if marked else id


def _ids(source: Source, person: str | None, missing: Collection[str]) -> Column:
    if person is None:
        return Column(map(str, range(1, len(source.lines) + 1)))
    blank = {"", *(fold(marker) for marker in missing if not marker.strip().isdigit())}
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
