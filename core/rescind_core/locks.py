"""Exclusive locks on a folder, between processes and threads alike. A crash releases them."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rescind_core.errors import RescindError


class InUseError(RescindError):
    """Another process or thread holds the folder's lock."""


@contextmanager
def locked(folder: Path, *, wait: bool) -> Iterator[None]:
    """Hold the folder's lock. If it is taken, wait for it, or else raise `InUseError`."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise InUseError(
                f"Another process is using {folder}.", "Let it finish, or stop it, and try again."
            ) from None
        yield
    finally:
        os.close(descriptor)
