"""A site file: where one site's data is, and how its names and codes map to the job's."""

import codecs
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from rescind_core.schema import Document
from rescind_learning.data.sources.manifest import MANIFEST
from rescind_learning.spec.cells import Vocabulary, day, fold
from rescind_learning.spec.fields import Text, require_distinct
from rescind_learning.spec.yaml_file import read_yaml


class Site(Document):
    database: str | None = Field(default=None, repr=False)
    query: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    header: tuple[Text, ...] | None = Field(default=None, min_length=1)
    decimal: Literal[".", ","] | None = None
    dates: Text | None = None
    """How dates are written, in the codes of `strptime`."""
    columns: dict[Text, Text] = {}
    """Maps the job's name for a column to the site's."""
    codes: dict[Text, dict[str, str]] = {}
    """By column: maps the site's code to the job's."""
    missing: tuple[str, ...] = ()

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str) -> str:
        try:
            "text".encode(encoding)
        except LookupError:
            raise ValueError("no such encoding; usual are utf-8, cp1252 and utf-16") from None
        return codecs.lookup(encoding).name

    @field_validator("dates")
    @classmethod
    def _keeps_a_date_whole(cls, format: str | None) -> str | None:
        sample = date(1953, 11, 28)  # With %y, it would come back as 2053.
        with suppress(re.error):
            if format is None or day(sample.strftime(format), format) == sample.toordinal():
                return format
        raise ValueError('it needs the day, the month and all of the year, as in "%d/%m/%Y"')

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        for section in (self.columns, self.codes, self.header or ()):
            require_distinct(map(fold, section), "the column")
        return self

    def name_of(self, column: str) -> str:
        """Return what the site calls one of the job's columns."""
        return next((own for job, own in self.columns.items() if fold(job) == fold(column)), column)

    def codes_of(self, column: str) -> dict[str, str]:
        """Return a column's codes, which may be under the job's name for it or the site's."""
        codes = {fold(name): mapping for name, mapping in self.codes.items()}
        own = fold(self.name_of(column))
        if fold(column) in codes or own in map(fold, self.columns):
            return codes.get(fold(column), {})
        return codes.get(own, {})

    def recoding(self, column: str) -> Callable[[str], str]:
        codes, missing = self.codes_of(column), Vocabulary([self.missing])
        ours, theirs = Vocabulary([code] for code in codes), list(codes.values())

        def recode(cell: str) -> str:
            if (index := ours.find(cell)) is not None:
                return theirs[index]
            return "" if cell in missing else cell

        return recode


class _SiteFile(Site):
    file: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.file) == bool(self.database):
            raise ValueError("give either file or database")
        if self.database and not self.database.startswith(("postgresql://", "postgres://")):
            raise ValueError("database starts with postgresql://; for SQLite, give file and query")
        if self.database and not self.query:
            raise ValueError("a database needs a query")
        return self


class Extract(NamedTuple):
    """A site's data: where it is, and how to read it."""

    path: Path
    """The data file, or a folder's manifest. For a database server, it is the site file."""
    site: Site


def locate(path: Path) -> Extract:
    """Return the extract for a data file, a folder of images, or a site file."""
    site = Site()
    if path.suffix.lower() in (".yaml", ".yml"):
        written = read_yaml(path, _SiteFile, "site file", "docs/reference/data.md")
        site = Site(**written.model_dump(exclude={"file"}))
        path = path.parent / Path(written.file).expanduser() if written.file else path
    return Extract(path / MANIFEST if (path / MANIFEST).exists() else path, site)
