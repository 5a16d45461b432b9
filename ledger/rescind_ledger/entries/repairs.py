"""Rules for accepting the silos' charges as evidence that unlearning ran for a request.

A silo applies them before it writes a receipt, and the verifier before it accepts a certificate.
"""

from rescind_core.kinds.methods import METHODS, Method
from rescind_core.kinds.tasks import Purpose
from rescind_ledger.entries.silo import Requested, RunningTotal, Spend

ROUNDS = (Purpose.REPAIR, Purpose.RETRAINING, Purpose.TRAINING)
"""What the rounds of a run can be charged as. Those of a refresh are training."""


def is_part_of(charge: Spend | RunningTotal, method: Method, batch: str) -> bool:
    """Return whether a charge is for this method and this batch of requests.

    A charge of format 1 or 2 names no run, and so cannot be ruled out here.
    """
    if isinstance(charge, RunningTotal):
        return method == "subtract" and (charge.run is None or charge.run.requests == batch)
    if charge.run is None:
        return True
    aims_right = charge.purpose not in ROUNDS or charge.run.loss in METHODS[method].losses
    return aims_right and charge.run.requests == batch


def must_come_after(request: Requested, method: Method) -> bool:
    """Return whether a signer's charges count only if they follow the request in its ledger.

    That holds for exact methods. Erasing a silo is excepted: its request can gain a signature while
    the run is under way, and that silo is in none of the run's sums.
    """
    return METHODS[method].exact and request.scope != "silo"


def is_defining_step(charge: Spend | RunningTotal, method: Method) -> bool:
    """Return whether a charge is for the step that makes a run this method, and no other.

    Every run begins with that step. The rounds of recovery after it look alike in several methods.
    """
    if isinstance(charge, RunningTotal) or method == "subtract":
        return isinstance(charge, RunningTotal) and method == "subtract"
    forgetting = METHODS[method].rereads_with
    forgets = not forgetting or charge.run is None or charge.run.loss == forgetting
    return charge.purpose in ROUNDS and forgets
