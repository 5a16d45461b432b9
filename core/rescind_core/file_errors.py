"""What to tell a person whose file cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rescind_core.errors import InputError


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror or error}.",
            "Check that the path names a file, and that you may read it.",
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
