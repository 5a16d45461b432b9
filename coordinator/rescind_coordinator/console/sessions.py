"""Who is signed in. Sessions live in memory, so a restart ends them all."""

import secrets
from dataclasses import dataclass, field

from rescind_coordinator.console.pieces import Pieces
from rescind_coordinator.storage.store import Store
from rescind_coordinator.storage.tables import UserRow
from rescind_core import clock

IDLE_S, LONGEST_S = 30 * 60, 8 * 3600


@dataclass
class Session:
    user: UserRow
    csrf: str = field(default_factory=secrets.token_urlsafe)
    begun: float = field(default_factory=clock.time)
    active: float = field(default_factory=clock.time)
    notice: str | None = None
    """A message for the next page to show."""
    pieces: Pieces = field(default_factory=Pieces)

    @property
    def has_expired(self) -> bool:
        return clock.time() > min(self.begun + LONGEST_S, self.active + IDLE_S)


class Sessions:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._open: dict[str, Session] = {}

    def begin(self, user: UserRow) -> str:
        """Start a session, and return the value of its cookie."""
        self._sweep()
        others = (one.pieces for one in self._open.values() if one.user == user)
        session = Session(user, pieces=next(others, Pieces()))
        self._open[token := secrets.token_urlsafe(32)] = session
        return token

    def find(self, token: str) -> Session | None:
        """Return the session, unless it has expired or its user was changed or removed since."""
        if token in self._open:
            self._sweep()
        return self._open.get(token)

    def end(self, token: str) -> None:
        self._open.pop(token, None)

    def _sweep(self) -> None:
        users = self._store.rows(UserRow)
        for token, one in list(self._open.items()):
            if one.has_expired or one.user not in users:
                self.end(token)
