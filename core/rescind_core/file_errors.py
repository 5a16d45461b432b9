"""Turning a failure to read a file into an error that a user can act on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rescind_core.errors import InputError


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
