"""Inviting and revoking silos, and managing users and their personal credentials."""

from dataclasses import dataclass
from pathlib import Path

from google.protobuf.json_format import MessageToJson

from rescind.api.inputs import PathLike, path_of
from rescind.api.operator.watching import Watching, whole_number
from rescind.output.files import require_new
from rescind_coordinator.auth.credential_file import USUAL_DAYS
from rescind_coordinator.auth.users import UserRole
from rescind_coordinator.status.credential_views import CredentialView
from rescind_core.private_files import make_folder, write_private
from rescind_proto import pb


@dataclass(frozen=True)
class SecretFile:
    """A file that lets whoever holds it in, so pass it on privately."""

    path: Path
    address: str
    """Where its holder will reach the coordinator."""


class Members(Watching):
    def invite(self, silo: str, out: PathLike = ".", *, hours: int = 72) -> SecretFile:
        """Write a silo's invitation into the folder `out`. It voids the silo's previous one."""
        make_folder(folder := path_of(out))
        made = self._call(lambda operator: operator.invite(silo, whole_number("hours", hours)))
        write_private(path := folder / f"{made.silo}.invitation", MessageToJson(made).encode())
        return SecretFile(path, made.address)

    def revoke(self, silo: str) -> None:
        """Cut a silo off at once. What it contributed stays in the models until it is erased."""
        self._call(lambda operator: operator.revoke(silo))

    def set_user(
        self,
        name: str,
        role: UserRole | str | None = None,
        *,
        password: str | None = None,
        sso: bool = False,
    ) -> None:
        """Add or change a user. A new one needs a role, and a password or single sign-on."""
        user = pb.User(name=name, role=role, password=password, single_sign_on=sso)
        self._call(lambda operator: operator.set_user(user))

    def remove_user(self, name: str) -> None:
        """Remove a user, sign them out, and revoke their credentials."""
        self._call(lambda operator: operator.remove_user(name))

    def issue_credential(self, user: str, out: PathLike, *, days: int = USUAL_DAYS) -> SecretFile:
        """Write a personal credential for a user to the new file `out`."""
        require_new(path := path_of(out), folder=False)
        made = self._call(
            lambda operator: operator.issue_credential(user, whole_number("days", days))
        )
        write_private(path, made.serialise())
        return SecretFile(path, made.address)

    def credentials(self) -> list[CredentialView]:
        """Return the credentials in force: all to an administrator, and to others their own."""
        return self._call(lambda operator: operator.credentials())

    def revoke_credential(self, id: str) -> None:
        """Revoke a credential, from its next call on."""
        self._call(lambda operator: operator.revoke_credential(id))
