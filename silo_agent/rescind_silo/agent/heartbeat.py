"""The file by which an agent shows that it is running, as it has no port to be probed on."""

from pathlib import Path
from typing import Self

from rescind_core import clock
from rescind_core.private_files import write_private
from rescind_core.schema import Document

EVERY_S = 20
_STALE_S = 90


class Heartbeat(Document):
    time: float
    problem: str | None
    """Why the agent cannot answer the coordinator, or None if it can."""

    def write(self, folder: Path) -> None:
        write_private(folder / "pulse.json", self.model_dump_json().encode())

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Return the latest heartbeat, or None if there is no recent one."""
        try:
            heartbeat = cls.model_validate_json((folder / "pulse.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return heartbeat if clock.time() - heartbeat.time < _STALE_S else None

    @staticmethod
    def stop(folder: Path) -> None:
        (folder / "pulse.json").unlink(missing_ok=True)
