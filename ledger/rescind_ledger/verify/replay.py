"""Replaying a ledger, with the checks that the silo had to make before it wrote each entry."""

from rescind_core.kinds.tasks import Purpose
from rescind_ledger.accounting.state import LedgerState
from rescind_ledger.entries.chain import Entry
from rescind_ledger.entries.silo import Registered, Request, Spend


def problem_with(ledger: LedgerState, entry: Entry) -> str | None:
    """Return what is wrong with `entry` as the next one after `ledger`, or None if it is valid."""
    if isinstance(entry, Registered):
        earlier = ledger.datasets.get(entry.dataset, entry)
        return None if earlier.allows(entry) else "it changes what was fixed at registration"
    if isinstance(entry, Request) and entry.unit and (known := ledger.datasets.get(entry.dataset)):
        return None if entry.unit == known.unit else "it names another unit than its dataset has"
    if not isinstance(entry, Spend):
        return None
    approval = ledger.approvals.get(entry.job_digest)
    if approval is None or not approval.dataset == entry.dataset in ledger.datasets:
        return "its job was not approved"
    if entry.purpose is Purpose.SIZE and entry.dataset in ledger.sizes:
        return "it releases the size a second time"
    if ledger.affords(approval, entry.purpose, entry.mechanism, secondary=entry.secondary):
        return None
    allowance = approval.allowance(entry.purpose, secondary=entry.secondary)
    if not (allowance and entry.mechanism.is_within(allowance.mechanism)):
        return "it is not the approved mechanism"
    if not ledger.serves(entry.job_digest, entry.purpose):
        return "the silo had ended its part in that job"
    return "it is over budget"
