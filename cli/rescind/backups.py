"""The backup file: a ZIP of a party's files, with a note of which kind of party they are from."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from rescind_core.archive import opened, zipped
from rescind_core.errors import InputError
from rescind_core.private_files import write_private

Party = Literal["coordinator", "silo"]
_NOTE = "backup.json"


def write_backup(path: Path, party: Party, files: Mapping[str, bytes]) -> None:
    write_private(
        path, zipped({_NOTE: json.dumps({"format": 1, "party": party}).encode(), **files})
    )


def read_backup(path: Path, party: Party) -> dict[str, bytes]:
    remedy = f"Name a file from `rescind {party} backup`."
    with opened(path, remedy) as archive:
        files = {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}
        if json.loads(files.pop(_NOTE, b"null")) != {"format": 1, "party": party}:
            raise InputError(
                f"{path} is no backup of a {party}, or is from a later version of Rescind.", remedy
            )
    return files


def require_no_state(folder: Path) -> None:
    if (folder / "identity.key").exists():
        raise InputError(
            f"{folder} already holds a party's state, which a restore would overwrite.",
            "Stop its daemon and move the folder away, or name another --dir.",
        )
