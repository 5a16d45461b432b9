"""Looking at a data file before it is registered. Nothing is stored, and nothing is sent."""

import secrets
from dataclasses import dataclass
from pathlib import Path

from rescind_crypto.errors import InputError
from rescind_crypto.pseudonyms import Pseudonyms
from rescind_learning.cells import trim
from rescind_learning.data_spec import Data
from rescind_learning.readings import Reading, read_column
from rescind_learning.sources import id_column, read_source
from rescind_learning.sources.site import locate
from rescind_silo.dataset import Dataset, file_digest
from rescind_silo.home import Registration


def describe_file(path: Path, data: Data) -> Registration:
    """Draft the registration of a data file, or a site file, that is laid out as `data` says."""
    file, site = extract = locate(path)
    person = id_column(extract, data)
    if site.query and not person:
        raise InputError(
            f"The rows of the query in {path} have no fixed numbers, so nobody could be erased.",
            "Select an id too, and name it in data.person.",
        )
    digest = None if person else file_digest(file)
    return Registration(
        path=file.absolute(), person=person, columns=data.columns, digest=digest, site=site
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
