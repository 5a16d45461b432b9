"""What approved jobs may still spend of a dataset's budget, and whether another job fits."""

import math
from collections import defaultdict

from rescind_core.kinds.tasks import TASKS, Purpose
from rescind_crypto.mechanism import Allowance, Mechanism, all_allowances
from rescind_ledger.accounting import rdp
from rescind_ledger.accounting.debts import Debts
from rescind_ledger.accounting.state import LedgerState, least_noised
from rescind_ledger.entries.silo import (
    Approved,
)


def promised(ledger: LedgerState, dataset: str, *further: Approved) -> Debts:
    """Return what a dataset has spent, plus all that approved and `further` jobs may spend."""
    debts, newest = ledger.spent(dataset), len(ledger.intakes.sizes[dataset])
    own = [one for one in ledger.approvals.values() if one.dataset == dataset]
    sizes: defaultdict[bool, list[Mechanism]] = defaultdict(list)
    for approval in (*own, *further):
        for purpose, secondary, allowance in all_allowances(approval.allowances):
            if not ledger.serves(approval.job_digest, purpose):
                continue
            if purpose is Purpose.MONITORING:
                first = ledger.intakes.first_unseen(approval)
                debts.add(allowance.mechanism, [one for one in range(newest + 1) if one >= first])
            elif purpose is not Purpose.SIZE:
                _reserve(ledger, debts, approval, purpose, secondary, allowance)
            elif ledger.may_release_a_size(approval):
                sizes[approval.first_intake is None].append(allowance.mechanism)
    for of_everyone, mechanisms in sizes.items():  # Whichever job releases it, it counts once.
        debts.add(least_noised(mechanisms), None if of_everyone else [newest])
    return debts


def fits_dataset_budget(ledger: LedgerState, approval: Approved) -> bool:
    """Return whether the dataset's budget covers this job and all other approved jobs."""
    return promised(ledger, approval.dataset, approval).fit(ledger.datasets[approval.dataset].cap)


def first_intake_with_room(ledger: LedgerState, approval: Approved) -> int | None:
    """Return the earliest intake from which on the dataset's budget covers a new job."""
    cap, newest = ledger.datasets[approval.dataset].cap, len(ledger.intakes.sizes[approval.dataset])
    debts, first = promised(ledger, approval.dataset, approval), None
    for intake in range(newest, -1, -1):
        if not rdp.fits(debts.of(intake), cap):
            break
        first = intake
    return first


def _reserve(
    ledger: LedgerState,
    debts: Debts,
    approval: Approved,
    purpose: Purpose,
    secondary: bool,
    allowance: Allowance,
) -> None:
    """Add what is left of an allowance: in the latest training, and in those to come."""
    job, mechanism, times = (
        approval.job_digest,
        allowance.mechanism,
        allowance.times or math.inf,
    )
    uses = ledger.uses(job, purpose, secondary=secondary)
    if approval.first_intake is not None:
        # The intake that is still open stands for all later ones.
        for intake in range(len(ledger.intakes.sizes[approval.dataset]) + 1):
            if left := ledger.intakes.trainings_left(approval, intake):
                debts.add(mechanism, [intake], left * times)
        if ledger.intakes.latest(job) is None:
            return
    further = purpose is Purpose.TRAINING and uses.keys() <= {mechanism.cohort}
    named = ledger.intakes_read(approval, later=further or TASKS[purpose].for_erasure)
    intakes = ledger.intakes.closed(approval.dataset, named) if named else None
    debts.add(mechanism, intakes, times)
    for cohort, used in uses.items():
        debts.add(mechanism.model_copy(update={"cohort": cohort}), intakes, -used)
