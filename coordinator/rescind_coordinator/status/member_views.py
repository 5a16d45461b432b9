"""The documents of the status that are about silos and users."""

from typing import Literal

from pydantic import AwareDatetime

from rescind_coordinator.auth.users import UserRole
from rescind_core.schema import Document
from rescind_ledger.accounting.budget import Budget


class SiloView(Document):
    name: str
    state: Literal["connected", "offline", "revoked", "invited"]
    fingerprint: str | None = None
    last_seen: AwareDatetime | None = None
    valid_until: AwareDatetime | None = None
    """When its certificate or its invitation expires."""
    invited_until: AwareDatetime | None = None
    """When its open invitation expires. An enrolled or revoked silo can have one too."""
    budgets: list[Budget] = []
    frozen: bool = False
    """Its ledger lacks entries, so it releases nothing."""
    contested: bool = False
    """Its connection keeps being replaced while still open, as when two agents run as one silo."""
    version_problem: str | None = None
    """How its version differs, if its latest call was turned away for that."""
    ledger_lines: int = 0
    ledger_problem: str | None = None
    left: list[str] = []
    """The datasets from whose jobs it was erased. A new job on one leaves it out by default."""


class UserView(Document):
    name: str
    role: UserRole
    single_sign_on: bool
