"""A silo's whole state: one folder that only its owner can read. It holds no rows."""

import os
from pathlib import Path
from typing import Literal, Self

from rescind_crypto.errors import ProtocolError, RescindError
from rescind_crypto.hashing import content_digest
from rescind_crypto.identity import Identity
from rescind_crypto.private_files import make_private_folder, new_private_folder, write_private
from rescind_crypto.pseudonyms import Pseudonyms
from rescind_crypto.schema import Document, Hex32
from rescind_learning.checkpoints import Checkpoints
from rescind_learning.devices import find_device
from rescind_learning.fitness import splits_by_example
from rescind_learning.job import Job
from rescind_learning.models import Parts, build_network, outline
from rescind_learning.network import Network
from rescind_learning.plugins import Plugins
from rescind_learning.sources.site import Extract, Site
from rescind_ledger.journal import Journal
from rescind_proto.channel import Credentials
from rescind_silo.totals import Totals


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
    def extract(self) -> Extract:
        return Extract(self.path, self.site)


class Settings(Document):
    format: Literal[1] = 1
    name: str
    coordinator: Hex32 | None = None
    """The coordinator's identity, pinned at enrolment."""
    datasets: dict[str, Registration] = {}
    suppressed: dict[str, dict[Hex32, str]] = {}
    """By dataset: the keyed hash of each erased person, and the id of their request."""
    restricted: dict[str, dict[Hex32, str]] = {}
    """The same for restrictions, from which a lift takes a person off again."""
    device: str = "auto"


class Home:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = self.settings().name
        self.identity = Identity((folder / "identity.key").read_bytes())
        self.journal = Journal(folder / "ledger", self.identity)
        self.plugins = Plugins(folder / "plugins")
        self.starts = Checkpoints(folder / "starts")
        """They are older than any training, so no erasure destroys them."""
        self._outlines: dict[tuple[str, int], Network] = {}
        self._splits: dict[str, bool] = {}

    @classmethod
    def open_or_create(cls, folder: Path, name: str) -> Self:
        if not folder.exists():
            with new_private_folder(folder) as draft:
                secret = os.urandom(32)
                write_private(draft / "identity.key", secret)
                write_private(draft / "pseudonym.key", os.urandom(32))
                write_private(draft / "silo.json", Settings(name=name).model_dump_json().encode())
                Journal(draft / "ledger", Identity(secret)).start(name)
        return cls(folder)

    def settings(self) -> Settings:
        path = self.folder / "silo.json"
        try:
            return Settings.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            raise RescindError(
                f"{path} is missing, damaged, or from a later version of Rescind.",
                "Put back its latest copy, or upgrade Rescind.",
            ) from None

    def change_settings(self, **changes: object) -> None:
        """Call it with the journal open, which keeps other writers out."""
        settings = self.settings().model_copy(update=changes)
        write_private(self.folder / "silo.json", settings.model_dump_json(indent=2).encode())

    def pseudonyms(self, dataset: str) -> Pseudonyms:
        return Pseudonyms((self.folder / "pseudonym.key").read_bytes(), dataset)

    def store_job(self, document: bytes) -> None:
        folder = self.folder / "jobs" / content_digest(document)
        make_private_folder(folder)
        write_private(folder / "job.json", document)

    def job(self, digest: str) -> Job:
        path = self.folder / "jobs" / digest / "job.json"
        if content_digest(document := path.read_bytes()) != digest:
            raise RescindError(f"{path} is not the approved job.", "Approve the job again.")
        return Job.model_validate_json(document)

    def parts(self, job: Job) -> Parts:
        start = self.starts.get(job.start) if job.start else None
        if job.start and start is None:
            raise ProtocolError("the job's start has not arrived")
        return Parts(code=self.plugins.code_for(job.spec.model), start=start)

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
        network.splits_by_example, network.forgiving = (
            self._splits.get(_architecture(job), True),
            True,
        )
        network.module.to(find_device(self.settings().device, rank))
        return network

    def outline(self, job: Job, shards: int = 1) -> Network:
        """Return the job's shapes. It is never given weights, so it may be kept."""
        model, data = job.spec.model, job.spec.data
        key = _architecture(job), shards
        if key not in self._outlines:
            self._outlines[key] = outline(
                model, data, shards, Parts(code=self.plugins.code_for(model))
            )
        return self._outlines[key]

    def checkpoints(self, job_digest: str) -> Checkpoints:
        return Checkpoints(self.folder / "jobs" / job_digest)

    def totals(self, job_digest: str) -> Totals:
        return Totals(self.folder / "jobs" / job_digest / "totals")

    def credentials(self) -> Credentials:
        return Credentials(
            authority=(self.folder / "authority.pem").read_bytes(),
            certificate=(self.folder / "tls.pem").read_bytes(),
            key=(self.folder / "tls.key").read_bytes(),
        )


def _architecture(job: Job) -> str:
    return job.spec.model_dump_json(include={"model", "data"})
