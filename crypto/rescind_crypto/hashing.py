"""SHA-256, plain for files and domain-separated for protocol values."""

import itertools
from collections.abc import Callable, Iterable

from cryptography.hazmat.primitives import hashes


def content_digest(data: bytes) -> str:
    """Return what `sha256sum` prints for these bytes."""
    return stream_digest([data])


def stream_digest(pieces: Iterable[bytes]) -> str:
    state = hashes.Hash(hashes.SHA256())
    for piece in pieces:
        state.update(piece)
    return state.finalize().hex()


def bind(domain: str, *parts: bytes) -> bytes:
    """Hash a domain and a list of parts, so that no other domain or split gives the same."""
    return bind_all(domain, parts)


def bind_all(domain: str, parts: Iterable[bytes]) -> bytes:
    """The same, for parts that come one at a time."""
    return _bound(domain, parts).finalize()


def bind_last(domain: str, *parts: bytes) -> Callable[[bytes], bytes]:
    """Return `bind` as a function of one more part, which hashes the others only once."""
    start = _bound(domain, parts)

    def finish(last: bytes) -> bytes:
        state = start.copy()
        state.update(len(last).to_bytes(8, "big") + last)
        return state.finalize()

    return finish


def _bound(domain: str, parts: Iterable[bytes]) -> hashes.Hash:
    state = hashes.Hash(hashes.SHA256())
    for part in itertools.chain([f"rescind/1/{domain}".encode()], parts):
        state.update(len(part).to_bytes(8, "big"))
        state.update(part)
    return state
