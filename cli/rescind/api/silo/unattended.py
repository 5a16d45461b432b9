"""What the agent does with nobody there: approving by a standing approval, and notifying."""

import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rescind.api.blocking import wait
from rescind.api.inputs import PathLike
from rescind.api.silo.base import Base, Confirm, Result, listing, require_consent
from rescind_core.errors import InputError
from rescind_core.file_errors import explaining
from rescind_crypto.identity import PublicIdentity
from rescind_ledger.accounting import standing_budget
from rescind_ledger.accounting.state import LedgerState
from rescind_ledger.entries import standing as entries
from rescind_ledger.figures.table import Table
from rescind_silo.admin import notify_command, standing
from rescind_silo.admin.events import Event


@dataclass(frozen=True, kw_only=True, repr=False)
class StandingApproval(Result):
    dataset: str
    like: str
    """The name of the job whose variants it covers."""
    like_digest: str
    fingerprints: Mapping[str, str]
    """By silo."""
    threshold: int
    epsilon: float
    delta: float
    used: float
    """The sum of the ε of `jobs`."""
    jobs: tuple[str, ...]
    """All that any standing approval has approved on the dataset."""

    def tables(self) -> Iterator[Table]:
        rows = [
            ("covers", f"variants of {self.like}, with built-in models"),
            ("silos", ", ".join(self.fingerprints)),
            ("threshold", f"at least {self.threshold}"),
            ("budget", f"ε = {self.epsilon:g} in all, of which {self.used:g} is used"),
            ("δ", f"at most {self.delta:g} in each job"),
            ("approved so far", ", ".join(self.jobs) or "none"),
        ]
        yield listing(f"Standing approval for {self.dataset}", rows)


@dataclass(frozen=True, kw_only=True, repr=False)
class NotifyCommand(Result):
    command: tuple[str, ...]
    timeout: float
    failure: str | None
    """Why it last failed, if an event still waits for it."""

    def tables(self) -> Iterator[Table]:
        rows = [
            ("program", self.command[0]),
            *(("argument", one) for one in self.command[1:]),
            ("time limit", f"{self.timeout:g} seconds"),
        ]
        failure = f"FAILING: {self.failure} The agent tries again." * bool(self.failure)
        yield listing("When something awaits you, the agent runs", rows, failure)


class Unattended(Base):
    @explaining()
    def set_standing_approval(
        self, *, like: str, epsilon: float, confirm: Confirm = True
    ) -> StandingApproval:
        """Let the agent approve variants of the job `like`, until their ε add up to `epsilon`.

        It replaces the standing approval of that job's dataset. What earlier ones approved counts.
        """
        terms = standing.terms_like(self._state_dir, self._digest(like), epsilon)
        with self._state_dir.journal.open() as ledger:
            shown = _described(terms, ledger)
        require_consent(
            confirm,
            f"With nobody asked, the agent will approve variants of {shown.like} among "
            f"{', '.join(shown.fingerprints)}, until their ε add up to {epsilon:g}. Of that, "
            f"{shown.used:g} is used. Budget that they spend never comes back.",
        )
        standing.grant(self._state_dir, terms)
        self._sync()
        return shown

    @explaining()
    def standing_approvals(self) -> tuple[StandingApproval, ...]:
        """Return the standing approvals that are in force: at most one for each dataset."""
        with self._state_dir.journal.open() as ledger:
            return tuple(_described(terms, ledger) for terms in ledger.standing.values())

    @explaining()
    def end_standing_approval(self, dataset: str | None = None) -> bool:
        """End a standing approval, and return whether there was one. Its jobs stay approved."""
        if had := self._admin.end_standing_approval(self._dataset(dataset)):
            self._sync()
        return had

    @explaining()
    def set_notify_command(
        self, command: PathLike | Sequence[PathLike] | None, *, timeout: float = 30
    ) -> NotifyCommand | None:
        """Have the agent run a program for each new thing that awaits you. None turns that off.

        `command` is the program and its arguments. It gets the event as JSON on standard input.
        """
        parts = [command] if isinstance(command, str | os.PathLike) else command
        arguments = None if parts is None else list(map(str, parts))
        chosen = None if arguments is None else notify_command.described(arguments, timeout)
        notify_command.change(self._state_dir, chosen)
        return self.notify_command()

    @explaining()
    def notify_command(self) -> NotifyCommand | None:
        """Return the program that the agent runs when something awaits you, if one is set."""
        if (command := self._state_dir.settings().notify) is None:
            return None
        failure = notify_command.Told.read(self._state_dir).failure
        return NotifyCommand(command=command.arguments, timeout=command.seconds, failure=failure)

    @explaining()
    def test_notify_command(self) -> None:
        """Run that program once, from this process, with a `test` event. Raise if it fails."""
        if (command := self._state_dir.settings().notify) is None:
            raise InputError("No command is set.", "Set one with `rescind silo notify PROGRAM`.")
        event = Event(event="test", id=secrets.token_hex(16), silo=self.name)
        wait(notify_command.run(command, event))


def _described(terms: entries.StandingApproval, ledger: LedgerState) -> StandingApproval:
    return StandingApproval(
        dataset=terms.dataset,
        like=ledger.approvals[terms.like].job,
        like_digest=terms.like,
        fingerprints={name: PublicIdentity(key).fingerprint for name, key in terms.roster.items()},
        threshold=terms.threshold,
        epsilon=terms.epsilon,
        delta=terms.delta,
        used=standing_budget.used(ledger, terms.dataset),
        jobs=tuple(one.job for one in standing_budget.approvals(ledger, terms.dataset)),
    )
