"""Inviting and revoking silos, and managing users."""

import asyncio

from rescind_coordinator import enrolment
from rescind_coordinator.auth import users
from rescind_coordinator.auth.users import UserRole
from rescind_coordinator.operations.acting import Acting, needs
from rescind_coordinator.status.member_views import UserView
from rescind_coordinator.status.members import users as user_views
from rescind_coordinator.storage.store import Removal
from rescind_coordinator.storage.tables import CredentialRow, InvitationRow, UserRow
from rescind_core.errors import InputError
from rescind_proto import pb


class MemberOperations(Acting):
    @needs("administrator")
    def invite(self, silo: str, hours: int) -> pb.Invitation:
        """Issue an invitation. It voids the silo's `open_invitation`, if there is one."""
        return enrolment.invite(
            self._state_dir, silo, hours, self._coordinator.address, by=self._user
        )

    @needs("administrator")
    def open_invitation(self, silo: str) -> InvitationRow | None:
        return enrolment.open_invitations(self._store).get(silo)

    @needs("administrator")
    def revoke_invitation(self, silo: str) -> None:
        """Void a silo's invitation, and leave any certificate that it has in force."""
        if (invitation := self.open_invitation(silo)) is None:
            raise InputError(
                f"{silo} has no open invitation.",
                "It may just have been used. If the wrong party did so, revoke the silo.",
            )
        self._store.save(Removal(invitation), self._acted("revoke-invitation", silo))

    @needs("administrator")
    def revoke(self, silo: str) -> None:
        enrolment.revoke(self._state_dir, silo, by=self._user)
        if connection := self._coordinator.pool.connections.get(silo):
            self._coordinator.disconnect(silo, connection)
        self._coordinator.wake_jobs_of(silo)

    @needs("auditor")
    def users(self) -> list[UserView]:
        return user_views(self._store)

    @needs("administrator")
    async def add_user(self, name: str, role: UserRole, password: str | None) -> None:
        """Add a user under a name that is free. Without a password, they use single sign-on."""
        name, hashed = users.require_name(name), await _hashed(password)
        if self._store.rows(UserRow, name=name):
            raise InputError(
                f"The user {name} exists already.",
                "Choose another name. To change that user, choose Change on the Users page.",
            )
        self._save_user(name, role, hashed, _how(hashed))

    @needs("administrator")
    def change_role(self, name: str, role: UserRole) -> None:
        user = self._user_named(name)
        self._save_user(user.name, role, user.password, "")

    @needs("administrator")
    async def reset_password(self, name: str, password: str | None) -> None:
        """Give a user a new password, or with None, single sign-on in its place."""
        hashed = await _hashed(password)
        user = self._user_named(name)  # Only now, as they may have been changed meanwhile.
        self._save_user(user.name, user.role, hashed, _how(hashed))

    @needs("auditor")
    async def set_own_password(self, password: str, checked: UserRow) -> None:
        """`checked` is the user as they were when their present password was checked."""
        hashed = await _hashed(password)
        if self._user_named(self._user) != checked:
            raise InputError("Your account has just been changed.", "Sign in again.")
        self._save_user(checked.name, checked.role, hashed, _how(hashed))

    @needs("administrator")
    async def set_user(
        self, name: str, role: UserRole | None, password: str | None, *, single_sign_on: bool
    ) -> None:
        """Add a console user, or change the role or the way of signing in of an existing one."""
        name, hashed = users.require_name(name), await _hashed(password)
        known = next(iter(self._store.rows(UserRow, name=name)), None)
        role = role or (known.role if known else None)
        if role is None or not (known or hashed or single_sign_on) or (hashed and single_sign_on):
            raise InputError(
                f"{name} needs a role, and either a password or single sign-on.",
                "Give --role, and either a password or --sso.",
            )
        if known and not (hashed or single_sign_on):
            self.change_role(name, role)
        else:
            self._save_user(name, role, hashed, _how(hashed))

    @needs("administrator")
    def remove_user(self, name: str) -> None:
        user = self._user_named(name)
        credentials = self._store.rows(CredentialRow, user=user.name)
        self._store.save(*map(Removal, [*credentials, user]), self._acted("remove-user", user.name))

    def _save_user(self, name: str, role: UserRole, hashed: str | None, how: str) -> None:
        """Save a new row, whose new stamp ends the user's sessions."""
        action = "change-user" if self._store.rows(UserRow, name=name) else "add-user"
        acted = self._acted(action, f"{name}, as {role}{how}")
        self._store.save(UserRow(name=name, role=role, password=hashed), acted)

    def _user_named(self, name: str) -> UserRow:
        for user in self._store.rows(UserRow):
            if user.name == users.normal_name(name):
                return user
        raise InputError(f"No user is named {name!r}.", "The console's Users page lists them.")


async def _hashed(password: str | None) -> str | None:
    return None if password is None else await asyncio.to_thread(users.hash_password, password)


def _how(hashed: str | None) -> str:
    return ", with a new password" if hashed else ", by single sign-on"
