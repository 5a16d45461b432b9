"""What all of `Silo`'s methods share: the opened state, notes, confirmations and names."""

import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from rescind.api.blocking import wait
from rescind.api.display import Displayed
from rescind.api.inputs import PathLike, is_path, path_of
from rescind.output.terminal import aligned, paragraph, plain
from rescind_core.errors import InputError, RescindError
from rescind_core.file_errors import explaining
from rescind_ledger.figures.table import Table
from rescind_silo.admin.actions import Administrator
from rescind_silo.client import rpc
from rescind_silo.storage.state_dir import StateDir

OnNote = Callable[[str], None]
Confirm = bool | Callable[[str], bool]
"""Whether to go on, or a function that is told what is about to happen and returns that."""


def as_path(path: PathLike) -> Path:
    if not is_path(path):
        raise InputError(
            f"A {type(path).__name__} is no path.",
            "Give a file's path. The agent keeps no copy of rows, so a dataset must stay in a file "
            "or a database.",
        )
    return path_of(path).absolute()


def require_consent(confirm: Confirm, question: str) -> None:
    if not (confirm(question) if callable(confirm) else confirm):
        raise InputError(f"Nothing was done. {question}", "To go on, pass confirm=True.")


def listing(title: str, rows: Sequence[Sequence[str]] = (), *notes: str) -> Table:
    """Return a table that needs no header. Empty notes are left out."""
    return Table(title=title, header=(), rows=rows, notes=tuple(filter(None, notes)))


def as_text(tables: Iterable[Table]) -> str:
    """Return tables as text, with each note as a paragraph, since many are the items of a list."""
    blocks = (
        [
            *filter(None, [table.title]),
            *aligned([*filter(None, [table.header]), *table.rows]),
            *map(paragraph, table.notes),
        ]
        for table in tables
    )
    return plain("\n\n".join(map("\n".join, blocks)))


class Result(Displayed):
    """It reads at Python's prompt as its command prints it."""

    def __repr__(self) -> str:
        return as_text(self.tables())


class Base:
    @explaining()
    def __init__(
        self, dir: PathLike, *, progress: bool = True, on_note: OnNote | None = None
    ) -> None:
        self._shows_progress = progress
        self._state_dir = StateDir.open(as_path(dir))
        self._admin = Administrator(self._state_dir)
        self._note: OnNote = on_note or logging.getLogger("rescind.silo").warning

    @property
    def name(self) -> str:
        return self._state_dir.name

    @property
    def fingerprint(self) -> str:
        """The fingerprint of this silo's key, by which other silos and auditors know it."""
        return self._state_dir.identity.public.fingerprint

    @property
    def dir(self) -> Path:
        return self._state_dir.folder

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.dir)!r})"

    def _sync(self) -> None:
        """Send new ledger entries to the coordinator, if it can be reached.

        A failure is only a note: the entries already hold here, and the agent sends them later.
        """
        try:
            wait(rpc.announce(self._state_dir))
        except RescindError as error:
            self._note(f"Note: it is recorded here, and the agent will pass it on. {error.cause}")

    def _dataset(self, named: str | None) -> str:
        """Return the dataset that is named, or the only one that is registered."""
        datasets = list(self._state_dir.settings().datasets)
        if named in datasets or (named is None and len(datasets) == 1):
            return named or datasets[0]
        if not datasets:
            raise InputError("No dataset is registered.", "Run `rescind silo register` first.")
        raise InputError(
            "It is not clear which dataset you mean.",
            f"Give --dataset one of {', '.join(datasets)}.",
        )

    def _approved(self, job: str) -> str | None:
        """Return the digest of an approved job. Of several with one name, it is the latest."""
        with self._state_dir.journal.open() as ledger:
            if job in ledger.approvals:  # Before any job that has this digest for a name.
                return job
            named = [digest for digest, one in ledger.approvals.items() if one.job == job]
        return named[-1] if named else None

    def _digest(self, job: str) -> str:
        if (digest := self._approved(job)) is None:
            raise InputError(
                f"{self.name} has approved no job named {job!r}.",
                "`rescind silo status` lists its jobs.",
            )
        return digest
