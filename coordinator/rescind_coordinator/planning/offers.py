"""Pretrained weights that a user has handed over for a job that is yet to be submitted."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rescind_coordinator.storage.state_dir import StateDir
from rescind_core import clock
from rescind_core.private_files import make_private_folder, shred, write_private
from rescind_crypto.hashing import content_digest

KEPT_S, MOST_OF_A_USER = 3600, 3


class _Offer(NamedTuple):
    time: float
    digest: str
    path: Path

    @property
    def is_old(self) -> bool:
        return abs(clock.time() - self.time) >= KEPT_S  # The clock may also have been set back.


class Offers:
    """One user's offers. Each user has copies of their own, so nobody's action removes another's.

    A file's name says all that is known of it, and the coordinator shreds them all when it starts.
    """

    def __init__(self, state_dir: StateDir, user: str) -> None:
        self._folder = state_dir.folder / "offered"
        self._owner = content_digest(user.encode(errors="replace"))[:32]

    def put(self, weights: bytes) -> str:
        """Keep weights, in place of the user's oldest if there are too many. Return the digest."""
        digest = content_digest(weights)
        path = self._folder / f"{self._owner}_{clock.time():.6f}_{digest}_.safetensors"
        make_private_folder(self._folder)
        write_private(path, weights)
        newest = {offer.digest: offer for offer in self._own()}
        kept = sorted(newest.values())[-MOST_OF_A_USER:]
        _shred(offer for offer in self._own() if offer not in kept and offer.path != path)
        return digest

    def has(self, digest: str) -> bool:
        return any(offer.digest == digest and not offer.is_old for offer in self._own())

    def get(self, digest: str) -> bytes | None:
        for offer in self._own():
            if offer.digest == digest and not offer.is_old:
                with suppress(FileNotFoundError):
                    if content_digest(weights := offer.path.read_bytes()) == digest:
                        return weights
        return None

    def discard(self, digest: str) -> None:
        _shred(offer for offer in self._own() if offer.digest == digest)

    def discard_old(self) -> None:
        """Shred every user's offers whose time is up, half-written ones too."""
        _shred(offer for offer in self._matching("*_*_*_.safetensors*") if offer.is_old)

    def _own(self) -> list[_Offer]:
        return self._matching(f"{self._owner}_*_*_.safetensors")

    def _matching(self, pattern: str) -> list[_Offer]:
        """Return the offers, the oldest first."""
        named = ((path.name.split("_"), path) for path in self._folder.glob(pattern))
        return sorted(_Offer(float(time), digest, path) for (_, time, digest, _), path in named)


def _shred(offers: Iterable[_Offer]) -> None:
    for offer in offers:
        with suppress(FileNotFoundError):  # Another thread was first.
            shred(offer.path)
