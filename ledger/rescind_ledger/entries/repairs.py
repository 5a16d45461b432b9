"""What shows that a repair ran for a request: the silos' own charges for it.

A silo asks this before it writes a receipt, and the verifier before it accepts a certificate.
"""

from rescind_core.kinds.methods import METHODS, Method
from rescind_core.kinds.tasks import Purpose
from rescind_ledger.entries.silo import Recounted, Requested, Spend

ROUNDS = (Purpose.REPAIR, Purpose.RETRAINING)


def is_part_of(charge: Spend | Recounted, method: Method, batch: str) -> bool:
    """Say whether a charge is for this method and this batch, as far as it names its run."""
    if isinstance(charge, Recounted):
        return method == "subtract" and (charge.run is None or charge.run.requests == batch)
    if charge.run is None:
        return True
    aims_right = charge.purpose not in ROUNDS or charge.run.loss in METHODS[method].losses
    return aims_right and charge.run.requests == batch


def must_come_after(request: Requested, method: Method) -> bool:
    """Say whether a signer's charges count only if its ledger has the request before them.

    A silo's departure can gain a signature while its run is under way. It is out of every sum.
    """
    return METHODS[method].exact and request.scope != "silo"
