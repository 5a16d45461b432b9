"""Which jobs a request applies to. The gate, the coordinator and the verifier share this rule."""

from rescind_ledger.entries.chain import Record
from rescind_ledger.entries.silo import Approved, Request


def binds(request: Record, approval: Record) -> bool:
    """Return whether a request applies to an approved job. Both are lines of one silo's ledger.

    It does if it is on the job's dataset, and came after the approval. Rows that the silo had
    suppressed before were never in that job's model.
    """
    filed, approved = request.entry, approval.entry
    if not (isinstance(filed, Request) and isinstance(approved, Approved)):
        return False
    return filed.dataset == approved.dataset and request.head.seq > approval.head.seq
