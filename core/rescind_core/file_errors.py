"""Turning a failure to use a file into an error that a user can act on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rescind_core.errors import InputError, RescindError


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn an `OSError` or a decoding error inside the block into an `InputError` about `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror or error}.",
            "Correct the path, or give your user permission to read the file.",
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None


@contextmanager
def explaining() -> Iterator[None]:
    """Turn any `OSError` into a `RescindError`, where the file is not known beforehand."""
    try:
        yield
    except OSError as error:
        raise RescindError(
            f"Cannot use {error.filename or 'a file'}: {error.strerror or error}.",
            "Check the path, its permissions and the free space, and run the command again.",
        ) from None
