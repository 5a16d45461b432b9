"""A silo's whole state: one folder that only its owner can read. It holds no rows."""

import functools
import os
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from rescind_core.errors import InputError, ProtocolError, RescindError
from rescind_core.private_files import make_private_folder, new_private_folder, write_private
from rescind_core.schema import Document, Hex32
from rescind_crypto.hashing import content_digest
from rescind_crypto.identity import Identity
from rescind_crypto.pseudonyms import Pseudonyms
from rescind_learning.data.sources.site import Extract, Site
from rescind_learning.job.job import Job
from rescind_learning.job.lineage import JobCheckpoints
from rescind_learning.models.checkpoints import Checkpoints
from rescind_learning.models.devices import find_device
from rescind_learning.models.factory import ModelFiles, build_network, outline
from rescind_learning.models.network import Network
from rescind_learning.models.plugins import Plugins
from rescind_learning.training.validation import splits_by_example
from rescind_ledger.accounting.journal import Journal
from rescind_proto.channel import Credentials
from rescind_silo.storage.totals import Totals


class Registration(Document):
    """Where a dataset is. A file's digest derives from its rows, so this is not in the ledger."""

    path: Path
    person: str | None
    """The id column. With None, ids are row numbers."""
    columns: tuple[str, ...] | None
    """The columns of a file with no header. They decide which one is the id."""
    digest: Hex32 | None
    """Pins the file whose row numbers are ids."""
    site: Site = Site()
    """The site file's settings, as they were at registration."""

    @property
    def unit(self) -> Literal["person", "row"]:
        return "person" if self.person else "row"

    @property
    def extract(self) -> Extract:
        return Extract(self.path, self.site)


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
    matched: dict[str, Hex32] = {}
    """By request: a hash that the administrator gave it after a restore, and may correct."""
    placed_as_stored: tuple[str, ...] = ()
    """The datasets from before format 3. Their positions derive from ids as first spelt."""
    decimal_marks: dict[Hex32, str] = {}
    """By job: the mark at its approval, or "". So no later cell decides how others are read."""
    device: str = "auto"
    anchor: Path | None = None
    """A folder outside the backups, with a copy of the ledger and of these settings."""

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: dict[str, Any]) -> dict[str, Any]:
        if isinstance(stored, dict) and stored.get("format") == 1:  # Format 2 wrote 1 here too.
            return stored | {"format": 3, "placed_as_stored": list(stored.get("datasets", ()))}
        return stored


class Connection(Document):
    """One file, so that a crash cannot part a key from its certificate."""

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


class StateDir:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._parse_settings = functools.lru_cache(maxsize=1)(Settings.model_validate_json)
        """Each task reads the settings several times, and their lists can be long."""
        self.name = self.settings().name
        self.identity = Identity((folder / "identity.key").read_bytes())
        self.journal = Journal(folder / "ledger", self.identity, self._anchored("jsonl"))
        self.plugins = Plugins(folder / "plugins")
        self.starts = Checkpoints(folder / "starts")
        """They are older than any training, so no erasure destroys them."""
        self._outlines: dict[tuple[str, int], Network] = {}
        self._splits: dict[str, bool] = {}

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not (folder / "pseudonym.key").exists():
            raise InputError(
                f"{folder} is no silo's folder.",
                "Name it with --dir or RESCIND_DIR. `rescind silo join` makes one.",
            )
        return cls(folder)

    @classmethod
    def open_or_create(cls, folder: Path, name: str, anchor: Path | None = None) -> Self:
        if not (folder / "pseudonym.key").exists():
            with new_private_folder(folder) as draft:
                secret, settings = (
                    os.urandom(32),
                    Settings(name=name, anchor=anchor and anchor.absolute()),
                )
                write_private(draft / "identity.key", secret)
                write_private(draft / "pseudonym.key", os.urandom(32))
                write_private(draft / "silo.json", settings.model_dump_json().encode())
                Journal(draft / "ledger", Identity(secret)).start(name)
        return cls(folder)

    def settings(self) -> Settings:
        path = self.folder / "silo.json"
        try:
            return self._parse_settings(path.read_bytes())
        except (OSError, ValueError):
            raise RescindError(
                f"{path} is missing, damaged, or from a later version of Rescind.",
                "Put back its latest copy, or upgrade Rescind.",
            ) from None

    def change_settings(self, **changes: object) -> None:
        """Call it with the journal open, which keeps other writers out."""
        text = self.settings().model_copy(update=changes).model_dump_json(indent=2).encode()
        # The anchor's copy comes first, so it never lacks a suppression that the ledger has.
        for path in filter(None, (self._anchored("json"), self.folder / "silo.json")):
            make_private_folder(path.parent)
            write_private(path, text)

    def keep_decimal_mark(self, job_digest: str, mark: str) -> None:
        """Call it with the journal open."""
        self.change_settings(decimal_marks=self.settings().decimal_marks | {job_digest: mark})

    def anchored_settings(self) -> Settings | None:
        path = self._anchored("json")
        return Settings.model_validate_json(path.read_bytes()) if path and path.exists() else None

    def _anchored(self, suffix: str) -> Path | None:
        return anchor_file(self.settings(), self.identity, suffix)

    def registration(self, dataset: str) -> Registration:
        datasets = self.settings().datasets
        if dataset not in datasets:
            raise InputError(
                f"{self.name} has no dataset {dataset!r}. It has: {', '.join(datasets) or 'none'}.",
                "Register it with `rescind silo register`, or have the job submitted with "
                "--dataset.",
            )
        return datasets[dataset]

    def known_persons_files(self, dataset: str) -> list[Path]:
        """Return the anchor's copy, if there is an anchor, and then the silo's own."""
        name = f"{content_digest(dataset.encode())[:32]}.npy"
        return [*filter(None, [self._anchored(name)]), self.folder / "persons" / name]

    def pseudonyms(self, dataset: str) -> Pseudonyms:
        return Pseudonyms((self.folder / "pseudonym.key").read_bytes(), dataset)

    def store_job(self, document: bytes) -> None:
        folder = self.folder / "jobs" / content_digest(document)
        make_private_folder(folder)
        write_private(folder / "job.json", document)

    def has_job(self, digest: str) -> bool:
        return (self.folder / "jobs" / digest / "job.json").exists()

    def job(self, digest: str) -> Job:
        return _parsed(self.job_document(digest))

    def job_document(self, digest: str) -> bytes:
        path = self.folder / "jobs" / digest / "job.json"
        if not path.exists() or content_digest(document := path.read_bytes()) != digest:
            raise RescindError(
                f"{path} is missing, or is not the approved job.",
                "Remove it, stop the agent, and run `rescind silo reconcile`.",
            )
        return document

    def parts(self, job: Job) -> ModelFiles:
        start = self.starts.get(job.start) if job.start else None
        if job.start and start is None:
            raise ProtocolError("the job's start has not arrived")
        return ModelFiles(code=self.plugins.code_for(job.spec.model), start=start)

    def network(self, job: Job, shards: int = 1, *, rank: int = 0) -> Network:
        """Return one that can be run, on this silo's device."""
        model, data, parts = job.spec.model, job.spec.data, self.parts(job)
        if (
            model.plugin and _architecture(job) not in self._splits
        ):  # Each silo finds this out for itself.
            self._splits[_architecture(job)] = splits_by_example(
                build_network(model, data, 1, parts), data
            )
        network = build_network(model, data, shards, parts)
        network.splits_by_example = self._splits.get(_architecture(job), True)
        # No row can make a built-in model raise, so there an error is the device's.
        network.forgiving = model.plugin is not None
        network.module.to(find_device(self.settings().device, rank))
        return network

    def outline(self, job: Job, shards: int = 1) -> Network:
        """Return the job's shapes. It is never given weights, so it may be kept."""
        model, data = job.spec.model, job.spec.data
        key = _architecture(job), shards
        if key not in self._outlines:
            self._outlines[key] = outline(
                model, data, shards, ModelFiles(code=self.plugins.code_for(model))
            )
        return self._outlines[key]

    def checkpoints(self, job_digest: str) -> JobCheckpoints:
        return JobCheckpoints(self.folder, job_digest)

    def totals(self, job_digest: str) -> Totals:
        return Totals(self.folder / "jobs" / job_digest / "totals")

    def connection(self) -> Connection:
        try:
            return Connection.model_validate_json((self.folder / "connection.json").read_bytes())
        except (FileNotFoundError, ValueError):
            raise RescindError(
                f"{self.name} has no certificate.", "Run `rescind silo join` with an invitation."
            ) from None

    def set_connection(self, connection: Connection) -> None:
        write_private(self.folder / "connection.json", connection.model_dump_json().encode())

    def credentials(self) -> Credentials:
        return self.connection().credentials


@functools.lru_cache(maxsize=16)  # Every command names its job.
def _parsed(document: bytes) -> Job:
    return Job.model_validate_json(document)


def _architecture(job: Job) -> str:
    return job.spec.model_dump_json(include={"model", "data"})
