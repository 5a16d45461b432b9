"""Personal credentials, with which a user calls the coordinator from their own machine.

One is a TLS client certificate that the coordinator has on record. It holds no role: each call
has the role that its user has at that moment.
"""

import secrets
from datetime import UTC, datetime, timedelta

from rescind_coordinator.auth import users
from rescind_coordinator.auth.ca import Role, digest_of
from rescind_coordinator.auth.credential_file import MOST_DAYS, CredentialFile
from rescind_coordinator.operations.acting import Acting, needs
from rescind_coordinator.status.credential_views import CredentialView
from rescind_coordinator.storage.store import Removal
from rescind_coordinator.storage.tables import CredentialRow, UserRow
from rescind_core import clock
from rescind_core.errors import InputError
from rescind_crypto import tls_keys

_ID = 12


class CredentialOperations(Acting):
    @needs("administrator")
    def issue_credential(self, user: str, days: int) -> CredentialFile:
        """Issue a credential. Its key is returned this once, and is not stored."""
        if not self._store.rows(UserRow, name=(user := users.normal_name(user))):
            raise InputError(
                f"No user is named {user!r}.",
                "Add them first, on the console's Users page or with `rescind operator set-user`.",
            )
        if not 1 <= days <= MOST_DAYS:
            raise InputError(
                f"A credential cannot last {days} days.", f"Give from 1 to {MOST_DAYS} days."
            )
        # A certificate's name is limited to 64 bytes, and a user's is not. The row has the user.
        tls = self._state_dir.authority.credentials(
            Role.USER, secrets.token_hex(16), timedelta(days=days)
        )
        row = CredentialRow(
            certificate=digest_of(tls.certificate),
            user=user,
            issued=clock.time(),
            expires=tls_keys.validity(tls.certificate)[1],
        )
        view = _view(row)
        subject = f"{view.id}, to {user}, until {view.expires:%Y-%m-%d}"
        self._store.save(row, self._acted("issue-credential", subject))
        pems = {name: pem.decode() for name, pem in vars(tls).items()}
        return CredentialFile(id=view.id, user=user, address=self._coordinator.address, **pems)

    @needs("auditor")
    def credentials(self) -> list[CredentialView]:
        """Return those in force: everyone's to an administrator, and to others their own."""
        rows = sorted(self._within_reach(), key=lambda row: (row.user, row.issued))
        return [_view(row) for row in rows if row.expires > clock.time()]

    @needs("auditor")
    def revoke_credential(self, id: str) -> None:
        """Revoke a credential, from its next call on. Only an administrator revokes another's."""
        found = [row for row in self._within_reach() if _view(row).id == id.strip().lower()]
        if not found:
            raise InputError(
                "No credential that you may revoke has that id.",
                "`rescind operator credentials` and the console's Credentials page list them.",
            )
        (row,) = found
        subject = f"{_view(row).id}, of {row.user}"
        self._store.save(Removal(row), self._acted("revoke-credential", subject))

    def _within_reach(self) -> list[CredentialRow]:
        own = {} if self.may("administrator") else {"user": self._user}
        return self._store.rows(CredentialRow, **own)


def _view(row: CredentialRow) -> CredentialView:
    return CredentialView(
        id=row.certificate[:_ID],
        user=row.user,
        issued=datetime.fromtimestamp(row.issued, UTC),
        expires=datetime.fromtimestamp(row.expires, UTC),
    )
