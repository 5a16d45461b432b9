"""The one place where a party keeps a job's weights and adapters, named by digest.

Weights go nowhere else on disk, least of all into a database, so that sealing can destroy them.
"""

from collections.abc import Collection
from pathlib import Path

from rescind_core.private_files import make_private_folder, shred, write_weights
from rescind_crypto.hashing import content_digest


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, data: bytes) -> str:
        digest = content_digest(data)
        make_private_folder(self._folder)
        write_weights(self._folder / f"{digest}.safetensors", data)
        return digest

    def path(self, digest: str) -> Path | None:
        """Look for the file. A peer's digest is never made into a path."""
        return next((path for path in self._files() if path.name == f"{digest}.safetensors"), None)

    def get(self, digest: str) -> bytes | None:
        """Return None if it is absent or damaged."""
        if (path := self.path(digest)) is None:
            return None
        data = path.read_bytes()
        return data if content_digest(data) == digest else None

    def keep_only(self, digests: Collection[str | None]) -> list[str]:
        """Shred all else, half-written files too, and return the digests of what went."""
        kept = {f"{digest}.safetensors" for digest in digests}
        doomed = [path for path in self._files() if path.name not in kept]
        for path in doomed:
            self._destroy(path)
        return [path.stem for path in doomed if path.suffix == ".safetensors"]

    def discard(self, digest: str) -> None:
        if path := self.path(digest):
            self._destroy(path)

    def _destroy(self, path: Path) -> None:
        shred(path)

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("*.safetensors*"))
