"""The administrator's own command: setting it, running it, and what it has been told."""

import asyncio
import os
import shutil
import signal
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from rescind_core.errors import InputError, RescindError
from rescind_core.private_files import write_private
from rescind_core.schema import Document
from rescind_silo.admin.events import Event
from rescind_silo.storage.settings import NotifyCommand
from rescind_silo.storage.state_dir import StateDir

_LONGEST_S, _LAST_BYTES = 3600, 300


class Told(Document):
    """What the agent has passed to the command. No backup holds it."""

    offers: tuple[str, ...] = ()
    """The ids of the jobs, amendments and proposals. They stay, so none is told twice."""
    faults: dict[str, str] = {}
    """The id of each fault that lasts, by its subject. One that ends and returns is new."""
    failure: str | None = None
    """Why the command last failed, while an event still waits for it."""

    @classmethod
    def read(cls, state_dir: StateDir) -> Self:
        with suppress(FileNotFoundError, ValueError):
            return cls.model_validate_json((state_dir.folder / "told.json").read_bytes())
        return cls()

    def write(self, state_dir: StateDir) -> None:
        write_private(state_dir.folder / "told.json", self.model_dump_json().encode())


def described(arguments: Sequence[str], seconds: float) -> NotifyCommand:
    """Return the command with its program's whole path, as the agent has another PATH."""
    if not (arguments and arguments[0]):
        raise InputError("The command is empty.", "Give a program, and then its arguments.")
    # A Path would drop the ./ that keeps a name from being searched for in PATH.
    if (program := shutil.which(os.path.expanduser(arguments[0]))) is None:  # noqa: PTH111
        raise InputError(
            f"{arguments[0]} is no program that this user may run.",
            "Give its path, and each argument by itself: no shell reads the command. A script "
            "needs a #! line, and `chmod +x`.",
        )
    if not 0 < seconds <= _LONGEST_S:
        raise InputError(
            f"The command cannot have {seconds:g} seconds.",
            f"Give --timeout a number above 0, and up to {_LONGEST_S}.",
        )
    return NotifyCommand(arguments=(str(Path(program).absolute()), *arguments[1:]), seconds=seconds)


def change(state_dir: StateDir, command: NotifyCommand | None) -> None:
    with state_dir.journal.open():
        state_dir.change_settings(notify=command)


async def run(command: NotifyCommand, event: Event) -> None:
    """Run the command with the event on its standard input. Raise unless its exit status is 0.

    Nothing of the event is in its arguments or its environment, where a shell could read it.
    """
    with tempfile.TemporaryFile() as errors:  # A pipe would stay open with any process it leaves.
        try:
            status = await _exit_status(command, event.as_json().encode() + b"\n", errors.fileno())
            problem = status and f"ended with status {status}"
        except TimeoutError:
            problem = f"was stopped after {command.seconds:g} seconds"
        except (OSError, ValueError) as error:
            problem = f"cannot be started: {getattr(error, 'strerror', error)}"
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - _LAST_BYTES))
        said = " ".join(errors.read().decode(errors="replace").split())
    if problem:
        raise RescindError(
            f"{command.arguments[0]} {problem}." + f" It said: {said}" * bool(said),
            "Correct it, and try it with `rescind silo notify --test`.",
        )


async def _exit_status(command: NotifyCommand, given: bytes, errors: int) -> int:
    process = await asyncio.create_subprocess_exec(
        *command.arguments,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=errors,
        start_new_session=True,
    )
    try:
        async with asyncio.timeout(command.seconds):
            await process.communicate(given)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # With all that it has started.
        status = await process.wait()
    return status
