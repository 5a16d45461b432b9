"""What the API takes: a job as a file or a dictionary, and rows as a file or a data frame."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import yaml

from rescind_core.errors import InputError
from rescind_core.private_files import write_private
from rescind_learning.job.pretrained import read_pretrained
from rescind_learning.models.plugins import read_code
from rescind_learning.spec.job_file import Spec
from rescind_learning.spec.loader import parse_job, read_job_file
from rescind_learning.spec.yaml_file import InvalidFileError

PathLike: TypeAlias = str | os.PathLike[str]
JobLike: TypeAlias = PathLike | Mapping[str, Any]
Rows: TypeAlias = Any
"""A file's path, a data frame, a list of dictionaries, or a dictionary of columns."""


class JobFiles(NamedTuple):
    spec: Spec
    pretrained: bytes | None

    def code(self, plugin: PathLike | None) -> bytes | None:
        return read_code(self.spec.model, path_of(plugin) if plugin else None)


def path_of(given: PathLike) -> Path:
    return Path(os.path.expanduser(given))  # noqa: PTH111 - it leaves an unknown ~name as it is.


def is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def listed(given: str | Iterable[str]) -> list[str]:
    """Return names as a list. A single name is not taken apart into its letters."""
    return [given] if isinstance(given, str) else list(given)


def by_silo(silos: Any, example: str) -> dict[str, Any]:
    """Return a dictionary or a pandas Series as a dictionary by the silos' names."""
    if not hasattr(silos, "items"):
        raise InputError(
            "`silos` has no names.", f'Give a dictionary, as in {{"north": {example}, ...}}.'
        )
    return {str(name): one for name, one in silos.items()}


def read_job(job: JobLike) -> JobFiles:
    """Read a job and its pretrained weights. A dictionary's paths are from the working folder."""
    if isinstance(job, str) and "\n" in job:
        raise InputError("The job is a file's text.", "Give the file's path, or a dictionary.")
    if not isinstance(job, Mapping):
        return JobFiles(*read_pretrained(read_job_file(path := path_of(job)), path))
    try:  # By way of a job file's text, so that the two forms cannot mean different things.
        spec = parse_job(yaml.safe_dump(_plain(job), sort_keys=False))
    except InvalidFileError as error:
        problems = "".join(f"\n  {problem}" for _, problem in error.problems)
        raise InputError(f"The job is not valid:{problems}", error.remedy) from None
    return JobFiles(*read_pretrained(spec, Path("job.yaml")))


def _plain(value: object) -> object:
    """Return a value as text in lists and dictionaries, without the keys that are set to None."""
    if isinstance(value, Mapping):
        return {str(key): _plain(one) for key, one in value.items() if one is not None}
    if isinstance(value, set | frozenset):  # Its order changes from run to run.
        return sorted(map(str, value))
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(map(_plain, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_parquet(rows: Rows) -> bytes:
    import pyarrow as pa  # Slow to import, and most callers give files.
    import pyarrow.parquet as pq

    from rescind_learning.data.sources.arrow import as_table

    stream = pa.BufferOutputStream()
    try:
        pq.write_table(as_table(rows).replace_schema_metadata(), stream)
    except pa.ArrowException as error:
        raise InputError(
            f"The rows cannot be passed on: {error}", "Drop the columns that the job does not use."
        ) from None
    return bytes(stream.getvalue())


@contextmanager
def as_file(rows: Rows) -> Iterator[Path]:
    """Yield a file with public rows, so that one reader serves files and data frames."""
    if is_path(rows):
        yield path_of(rows)
        return
    with tempfile.TemporaryDirectory(prefix="rescind-") as folder:
        write_private(path := Path(folder) / "rows.parquet", as_parquet(rows))
        yield path
