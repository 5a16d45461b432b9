"""Personal credentials, as the console and the command line list them."""

from pydantic import AwareDatetime

from rescind_core.schema import Document


class CredentialView(Document):
    id: str
    """The start of its certificate's digest."""
    user: str
    issued: AwareDatetime
    expires: AwareDatetime


class CredentialList(Document):
    credentials: list[CredentialView]
