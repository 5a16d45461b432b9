"""The budget of a standing approval. The silo and the verifier both count it with this code.

It is the plain sum of the ε that the jobs state. A job counts in full from its approval on, also if
it is cancelled, and also under a later standing approval. So neither the coordinator nor a script
that sets the same terms twice can start the count again.
"""

from decimal import Decimal

from rescind_ledger.accounting.state import LedgerState
from rescind_ledger.entries.silo import Approved


def approvals(ledger: LedgerState, dataset: str) -> list[Approved]:
    """Return all that standing approvals have ever approved on a dataset."""
    return [one for one in ledger.approvals.values() if one.standing and one.dataset == dataset]


def used(ledger: LedgerState, dataset: str, *further: Approved) -> float:
    """Return the sum of those jobs' ε. It adds in decimal, so that three of 0.1 fit in 0.3."""
    bounds = (one.bound for one in (*approvals(ledger, dataset), *further))
    return float(sum(Decimal(repr(bound.epsilon)) for bound in bounds if bound))


def obstacle(ledger: LedgerState, approval: Approved) -> str | None:
    """Return why no standing approval allows this one, as far as the ledger alone shows it."""
    terms, bound = ledger.standing.get(approval.dataset), approval.bound
    if terms is None:
        return "its dataset has no standing approval"
    if approval.joins:
        return "it comes by an amendment"
    if bound is None:
        return "it has no differential privacy"
    if bound.delta > terms.delta:
        return f"its δ is above {terms.delta:g}"
    if used(ledger, approval.dataset, approval) > terms.epsilon:
        return (
            f"it needs ε = {bound.epsilon:g}, and {used(ledger, approval.dataset):g} of the "
            f"standing approval's {terms.epsilon:g} is used"
        )
    return None
