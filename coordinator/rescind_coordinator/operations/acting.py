"""Who is acting, and the check of their role."""

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from rescind_coordinator.auth.users import UserRole, includes
from rescind_coordinator.daemon import Coordinator
from rescind_core.errors import RescindError
from rescind_ledger.entries.coordinator import Acted


class NotAllowedError(RescindError):
    """The user's role does not include the one that is needed."""

    status = 403

    def __init__(self, needed: UserRole) -> None:
        super().__init__(
            f"This needs the role {needed}.",
            "An administrator can change your role on the console's Users page.",
        )


class Acting:
    def __init__(self, coordinator: Coordinator, user: str, role: UserRole) -> None:
        self._coordinator = coordinator
        self._state_dir, self._store = coordinator.state_dir, coordinator.state_dir.store
        self._user, self._role = user, role

    def may(self, role: UserRole) -> bool:
        return includes(self._role, role)

    def require(self, role: UserRole) -> None:
        if not self.may(role):
            raise NotAllowedError(role)

    def note(self, action: str, subject: str | None = None) -> None:
        """Log an action that changes nothing else."""
        self._store.save(self._acted(action, subject))

    def _acted(self, action: str, subject: str | None) -> Acted:
        return Acted(by=self._user, action=action, subject=subject)


A = TypeVar("A", bound=Acting)
P = ParamSpec("P")
T = TypeVar("T")


def needs(
    role: UserRole,
) -> Callable[[Callable[Concatenate[A, P], T]], Callable[Concatenate[A, P], T]]:
    """Have a method refuse a user who lacks the role."""

    def guard(method: Callable[Concatenate[A, P], T]) -> Callable[Concatenate[A, P], T]:
        @functools.wraps(method)
        def guarded(self: A, /, *arguments: P.args, **options: P.kwargs) -> T:
            self.require(role)
            return method(self, *arguments, **options)

        return guarded

    return guard
