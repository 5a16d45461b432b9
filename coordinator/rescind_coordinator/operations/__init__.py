"""All that a user can ask of the coordinator. Python, commands and the console all come here.

Each method states the role that it needs, so that every way in has the same rules.
"""

from rescind_coordinator.operations.credentials import CredentialOperations
from rescind_coordinator.operations.erasures import ErasureOperations
from rescind_coordinator.operations.jobs import JobOperations
from rescind_coordinator.operations.members import MemberOperations
from rescind_coordinator.operations.records import RecordOperations
from rescind_coordinator.operations.submitting import SubmittingOperations


class Operations(
    SubmittingOperations,
    JobOperations,
    ErasureOperations,
    RecordOperations,
    MemberOperations,
    CredentialOperations,
):
    """One user's actions. Each is logged under that user's name, together with what it changes."""
