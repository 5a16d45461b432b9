"""The coordinator's whole state: one folder that only its owner can read."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Self

from rescind_coordinator.authority import Authority
from rescind_coordinator.store import Store
from rescind_coordinator.tables import SiloRow
from rescind_crypto.errors import InputError
from rescind_crypto.identity import Identity, PublicIdentity
from rescind_crypto.locks import locked
from rescind_crypto.private_files import new_private_folder, write_private
from rescind_learning.checkpoints import Checkpoints
from rescind_learning.plugins import Plugins
from rescind_ledger.coordinator_entries import Enrolled
from rescind_ledger.export import require_silo_names
from rescind_ledger.opening import Opened

_DATABASE = "state.sqlite"


class Home:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.identity = Identity((folder / "identity.key").read_bytes())
        self.authority = Authority(folder)
        (folder / _DATABASE).stat()  # SQLite would quietly start an empty one.
        self.store = Store(folder / _DATABASE, self.identity)
        self.plugins = Plugins(folder / "plugins")
        self.starts = Checkpoints(folder / "starts")
        """Pretrained weights, and the jobs' starts. No erasure destroys them."""

    @classmethod
    @contextmanager
    def open_or_create(cls, folder: Path) -> Iterator[Self]:
        """Hold the folder for this process alone."""
        if not folder.exists():
            _create(folder)
        with locked(folder, wait=False):
            home = cls(folder)
            with closing(home.store):
                yield home

    def enrol(self, silo: str, identity: PublicIdentity, request: bytes) -> bytes:
        """Bind a name to an identity for good, and return a fresh TLS certificate for it."""
        known = {row.name: row.key for row in self.store.rows(SiloRow)}
        if silo not in known:
            require_silo_names([*known, silo])
            self.store.save(
                SiloRow(name=silo, key=identity.key), Enrolled(silo=silo, key=identity.key)
            )
        elif known[silo] != identity.key:
            raise InputError(
                f"{silo} is enrolled with another identity.",
                "Put back that silo's folder: it holds the ledger of what its data has spent.",
            )
        return self.authority.sign_request(request, silo)

    def checkpoints(self, job_digest: str) -> Checkpoints:
        return Checkpoints(self.folder / "jobs" / job_digest)

    def public_inputs(self, job_digest: str) -> Path:
        return self.folder / "public" / f"{job_digest}.safetensors"


def _create(folder: Path) -> None:
    with new_private_folder(folder) as draft:
        secret = os.urandom(32)
        write_private(draft / "identity.key", secret)
        write_private(draft / _DATABASE, b"")
        Authority.create(draft)
        identity = Identity(secret)
        with closing(Store(draft / _DATABASE, identity)) as store:
            store.save(Opened(name="coordinator", key=identity.public.key))
