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
        """Return the file with this digest, if there is one.

        It searches the folder, so that a digest from a peer is never used to build a path.
        """
        return next((path for path in self._files() if path.name == f"{digest}.safetensors"), None)

    def get(self, digest: str) -> bytes | None:
        """Return the weights with this digest, or None if they are absent or damaged."""
        if (path := self.path(digest)) is None:
            return None
        data = path.read_bytes()
        return data if content_digest(data) == digest else None

    def held(self) -> tuple[str, ...]:
        """Return the digests of the stored weights."""
        return tuple(path.stem for path in self._files() if path.suffix == ".safetensors")

    def keep_only(self, digests: Collection[str | None]) -> list[str]:
        """Shred every other file, half-written ones too, and return the shredded digests."""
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
