"""Inviting and revoking silos, and managing users."""

import asyncio

from rescind_coordinator import enrolment
from rescind_coordinator.auth import users
from rescind_coordinator.auth.users import UserRole
from rescind_coordinator.operations.acting import Acting, needs
from rescind_coordinator.storage.store import Removal
from rescind_coordinator.storage.tables import CredentialRow, UserRow
from rescind_core.errors import InputError
from rescind_proto import pb


class MemberOperations(Acting):
    @needs("administrator")
    def invite(self, silo: str, hours: int) -> pb.Invitation:
        return enrolment.invite(
            self._state_dir, silo, hours, self._coordinator.address, by=self._user
        )

    @needs("administrator")
    def revoke(self, silo: str) -> None:
        enrolment.revoke(self._state_dir, silo, by=self._user)
        self._coordinator.pool.hang_up(silo)
        self._coordinator.wake_jobs_of(silo)

    @needs("administrator")
    async def set_user(
        self, name: str, role: UserRole | None, password: str | None, *, single_sign_on: bool
    ) -> None:
        """Add a console user, or change the role or the way of signing in of an existing one."""
        name = users.require_name(name)
        hashed = (
            None if password is None else await asyncio.to_thread(users.hash_password, password)
        )
        known = next(iter(self._store.rows(UserRow, name=name)), None)
        role = role or (known.role if known else None)
        if role is None or not (known or hashed or single_sign_on) or (hashed and single_sign_on):
            raise InputError(
                f"{name} needs a role, and either a password or single sign-on.",
                "Give --role, and either a password or --sso.",
            )
        if known and not (hashed or single_sign_on):
            hashed = known.password
        how = ", with a new password" if password else ", by single sign-on" * single_sign_on
        acted = self._acted("change-user" if known else "add-user", f"{name}, as {role}{how}")
        self._store.save(UserRow(name=name, role=role, password=hashed), acted)

    @needs("auditor")
    async def set_own_password(self, password: str) -> None:
        hashed = await asyncio.to_thread(users.hash_password, password)
        for user in self._store.rows(UserRow, name=self._user):
            user.password = hashed
            how = f"{user.name}, as {user.role}, with a new password"
            self._store.save(user, self._acted("change-user", how))

    @needs("administrator")
    def remove_user(self, name: str) -> None:
        if not (found := self._store.rows(UserRow, name=users.normal_name(name))):
            raise InputError(f"No user is named {name!r}.", "The console's Users page lists them.")
        credentials = self._store.rows(CredentialRow, user=found[0].name)
        self._store.save(
            *map(Removal, [*credentials, *found]), self._acted("remove-user", found[0].name)
        )
