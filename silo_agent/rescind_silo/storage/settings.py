"""What a silo keeps in silo.json and connection.json: its datasets, lists and certificate."""

from pathlib import Path
from typing import Literal

from pydantic import Field, model_validator

from rescind_core.schema import Document, Hex32
from rescind_crypto.identity import Identity
from rescind_learning.data.sources.site import Extract, Site
from rescind_proto.channel import Credentials
from rescind_silo.formats import format2


class Registration(Document):
    """Where a dataset is. A file's digest derives from its rows, so this is not in the ledger."""

    path: Path
    person: str | None
    """The id column. With None, ids are row numbers."""
    columns: tuple[str, ...] | None
    """The columns of a file with no header. They decide which one is the id."""
    digest: Hex32 | None
    """The file's digest, if ids are row numbers. The file must then not change."""
    site: Site = Site()
    """The site file's settings, as they were at registration."""

    @property
    def unit(self) -> Literal["person", "row"]:
        return "person" if self.person else "row"

    @property
    def extract(self) -> Extract:
        return Extract(self.path, self.site)


class Referenced(Document):
    """What was filed under a caller's reference."""

    action: Literal["erase", "restrict"]
    content: Hex32
    """A keyed hash of whom or what it was for, and of the method."""
    requests: tuple[str, ...]


class NotifyCommand(Document):
    """The program that the agent runs when something awaits the administrator."""

    arguments: tuple[str, ...] = Field(min_length=1)
    """The program's absolute path, and its arguments."""
    seconds: float


class Settings(Document):
    format: Literal[3] = 3
    name: str
    coordinator: Hex32 | None = None
    """The coordinator's identity, pinned at enrolment."""
    datasets: dict[str, Registration] = {}
    suppressed: dict[str, dict[Hex32, str]] = {}
    """By dataset: the keyed hash of each erased person, and the id of their request."""
    restricted: dict[str, dict[Hex32, str]] = {}
    """The same for restrictions, from which a lift takes a person off again."""
    references: dict[str, dict[Hex32, Referenced]] = {}
    """By dataset and a keyed hash of the reference, which a caller may have made from an id."""
    matched: dict[str, Hex32] = {}
    """By request: a hash that the administrator gave it after a restore, and may correct."""
    placed_as_stored: tuple[str, ...] = ()
    """The datasets from before format 3, whose positions derive from ids as they were first spelt.
    """
    decimal_marks: dict[Hex32, str] = {}
    """By job: the decimal mark found at approval, or "". Later cells cannot change how others read.
    """
    unregistered: dict[str, Registration] = {}
    """The datasets that are out of use. One that returns must have the same id column."""
    deliveries: dict[Hex32, tuple[int, Hex32 | None]] = {}
    """By job: the last intake that it closed, and the `rows.delivery` of the extract then."""
    copies: dict[Hex32, tuple[Path, ...]] = {}
    """By job: the folders that the administrator has fetched its model into."""
    standing_in_doubt: tuple[str, ...] = ()
    """The datasets whose standing approval may have ended in the part of a ledger that was lost."""
    device: str = "auto"
    notify: NotifyCommand | None = None
    anchor: Path | None = None
    """A folder outside the backups, with a copy of the ledger and of these settings."""

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: object) -> object:
        return format2.migrated_settings(stored)


class Connection(Document):
    """How to reach the coordinator. In one file, so no crash parts a key from its certificate."""

    address: str | None = None
    proxy: str | None = Field(default=None, repr=False)
    authority: bytes
    certificate: bytes
    key: bytes = Field(repr=False)

    @property
    def credentials(self) -> Credentials:
        return Credentials(authority=self.authority, certificate=self.certificate, key=self.key)


def anchor_file(settings: Settings, identity: Identity, suffix: str) -> Path | None:
    return settings.anchor and settings.anchor / f"{identity.public.fingerprint[:16]}.{suffix}"
