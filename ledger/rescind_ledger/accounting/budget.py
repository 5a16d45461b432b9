"""A summary of a dataset's privacy budget, for display."""

import math
from collections import Counter
from datetime import datetime

from rescind_core.kinds.noise import StoredNoiseMode
from rescind_core.schema import Document
from rescind_crypto.mechanism import Bound, Mechanism
from rescind_ledger.accounting import rdp
from rescind_ledger.accounting.state import LedgerState
from rescind_ledger.entries.silo import Unit

_POINTS = 60


class Budget(Document):
    """A dataset's budget and its use. With no `cap` it is unbounded, and the figures are zero."""

    dataset: str
    unit: Unit
    cap: Bound | None
    epsilon: float = 0
    """The ε spent so far, at the best Rényi order. It is for information only."""
    spent: float = 0
    """The fraction of the budget that was spent.

    It is measured in Rényi divergence, which adds up over releases, whereas ε does not.
    """
    reserved: float = 0
    """The fraction, measured likewise, that approved jobs may still spend."""
    trusts: tuple[StoredNoiseMode, ...] = ()
    """The parties that any charge relied on to add noise."""

    @property
    def left(self) -> float:
        return max(0.0, 1 - self.spent - self.reserved)


def budget_of(ledger: LedgerState, dataset: str) -> Budget:
    registered, charges = ledger.datasets[dataset], ledger.spent(dataset)
    trusts = tuple(sorted({mechanism.trusts for mechanism in charges} - {"nobody"}))
    cap = registered.cap
    if cap is None or not 0 <= rdp.cost(charges, cap.order) < math.inf:
        return Budget(dataset=dataset, unit=registered.unit, cap=None, trusts=trusts)

    def share(charges: rdp.Charges) -> float:
        whole = rdp.capacity(cap)
        return min(1.0, rdp.cost(charges, cap.order) / whole) if whole > 0 else 1.0

    return Budget(
        dataset=dataset,
        unit=registered.unit,
        cap=cap,
        epsilon=rdp.running_epsilon(charges, cap.delta),
        spent=share(charges),
        reserved=max(0.0, share(ledger.promised(dataset)) - share(charges)),
        trusts=trusts,
    )


def spending_curve(ledger: LedgerState, dataset: str) -> list[tuple[int, datetime, float]]:
    """Return (charge's number, time, ε so far) for evenly spread charges, the last included."""
    history, cap = ledger.history[dataset], budget_of(ledger, dataset).cap
    stride, so_far, curve = math.ceil(len(history) / _POINTS), Counter[Mechanism](), []
    for number, (time, mechanism) in enumerate(history, start=1):
        so_far[mechanism] += 1
        if cap and (number % stride == 0 or number == len(history)):
            curve.append((number, time, rdp.running_epsilon(so_far, cap.delta)))
    return curve
