"""Looking at a data file before it is registered. Nothing is stored, and nothing is sent."""

import secrets
from dataclasses import dataclass
from pathlib import Path

from rescind_crypto.errors import InputError
from rescind_crypto.pseudonyms import Pseudonyms
from rescind_learning.cells import fold, trim
from rescind_learning.data_spec import Data
from rescind_learning.drafting import image_shape
from rescind_learning.readings import Reading, read_column
from rescind_learning.sources import DEFAULT_IMAGE_ID, id_column, read_source
from rescind_learning.sources.site import Extract, locate
from rescind_silo.dataset import Dataset, file_digest, read_with_its_header
from rescind_silo.home import Registration


def describe_file(path: Path, data: Data) -> Registration:
    """Draft the registration of a data file, or a site file, that is laid out as `data` says."""
    extract = locate(path)
    return _registration(path, extract, id_column(extract, data), data.columns)


def describe_without_a_job(
    path: Path, person: str | None, columns: tuple[str, ...] | None
) -> Registration:
    """Make sure that the id column is there, as no later job can change it."""
    extract = locate(path)
    in_the_job = {fold(own): name for name, own in extract.site.columns.items()}
    if person and fold(person) not in map(fold, extract.site.columns):
        person = in_the_job.get(fold(person), person)
    source = read_with_its_header(draft := _registration(path, extract, person, columns))
    has_ids = image_shape(extract, source) and DEFAULT_IMAGE_ID in map(fold, source.header)
    return (
        _registration(path, extract, DEFAULT_IMAGE_ID, columns) if has_ids and not person else draft
    )


def _registration(
    path: Path, extract: Extract, person: str | None, columns: tuple[str, ...] | None
) -> Registration:
    file, site = extract
    if site.query and not person:
        raise InputError(
            f"The rows of the query in {path} have no fixed numbers, so nobody could be erased.",
            "Select an id too, and name it in data.person.",
        )
    digest = None if person else file_digest(file)
    return Registration(
        path=file.absolute(), person=person, columns=columns, digest=digest, site=site
    )


def check_file(registration: Registration, data: Data) -> list[str]:
    """Read a file as a job would, and return notes on what was tolerated."""
    return Dataset(registration, data, Pseudonyms(secrets.token_bytes(32), "")).check()


@dataclass(frozen=True, kw_only=True)
class Survey:
    """Exact figures on a file, for its steward alone."""

    rows: int
    persons: int
    columns: dict[str, Reading]
    notes: list[str]
    refusal: InputError | None
    """Why a silo would not take it."""


def survey_file(path: Path, data: Data) -> Survey:
    """Go through every column, where a job would stop at the first bad cell."""
    registration = describe_file(path, data)
    person = registration.person
    source = read_source(registration.extract, data, [*filter(None, [person]), data.label_column])
    notes, refusal = [], None
    try:
        notes = check_file(registration, data)
    except InputError as error:
        refusal = error
    names = [data.label_column, *data.input_columns]
    return Survey(
        rows=len(source.lines),
        persons=len(set(map(trim, source.columns[person].texts)) if person else source.lines),
        columns={name: read_column(name, source.columns[name], data) for name in names},
        notes=notes,
        refusal=refusal,
    )
