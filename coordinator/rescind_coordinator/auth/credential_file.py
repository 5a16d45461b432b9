"""The file of a personal credential: all that a user's machine needs to call the coordinator."""

import json
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pydantic import Field

from rescind_core import clock
from rescind_core.errors import InputError
from rescind_core.file_errors import explained
from rescind_core.schema import Document
from rescind_crypto import tls_keys
from rescind_proto.address import Address
from rescind_proto.channel import Credentials

USUAL_DAYS, MOST_DAYS = 90, 366
ASK_FOR_ANOTHER = (
    "Ask an administrator for a new one, from the console's Credentials page or from `rescind "
    "operator issue-credential`."
)
_LARGEST = 1 << 16


class CredentialFile(Document):
    id: str
    user: str
    """For its holder to read. The coordinator goes by the certificate alone."""
    address: str
    authority: str
    certificate: str
    key: str = Field(repr=False)

    @classmethod
    def read(cls, path: Path) -> Self:
        with explained(path), path.open("rb") as file:
            stored = file.read(_LARGEST)
        try:
            found = cls.model_validate(json.loads(stored))
            Address.parse(found.address)
            load_pem_private_key(found.key.encode(), password=None)
            _, expires = tls_keys.validity(found.certificate.encode())
        except (ValueError, TypeError, RecursionError):
            raise InputError(
                f"{path} is no personal credential, or has been changed.", ASK_FOR_ANOTHER
            ) from None
        if expires < clock.time():  # TLS would refuse it without saying why.
            raise InputError(f"The credential {path} has expired.", ASK_FOR_ANOTHER)
        return found

    def serialise(self) -> bytes:
        return self.model_dump_json(indent=2).encode()

    @property
    def file_name(self) -> str:
        """A name that is safe whatever the user's is."""
        return f"rescind-{self.id}.credential"

    @property
    def tls(self) -> Credentials:
        return Credentials(
            authority=self.authority.encode(),
            certificate=self.certificate.encode(),
            key=self.key.encode(),
        )
