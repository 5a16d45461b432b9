"""ε by Google's dp-accounting, from nothing but a ledger's documented fields."""

import functools
import json
from collections import Counter

import dp_accounting
from dp_accounting.rdp import RdpAccountant

from rescind_ledger.accounting.rdp import ORDERS


def oracle_epsilon(ledger, delta, orders=ORDERS):
    """Return the worst ε over intakes and positions."""
    spends = spends_of(ledger)
    newest = max((spend["intakes"][1] for spend in spends if "intakes" in spend), default=0)
    places = [(i, p) for i in range(newest + 1) for p in {spend["cohort"][0] for spend in spends}]
    return max([0.0, *(epsilon_of(spends, *place, delta, orders) for place in places)])


def spends_of(ledger):
    return [entry for entry in map(json.loads, ledger.splitlines()) if entry["kind"] == "spend"]


def epsilon_of(spends, intake, position, delta, orders=ORDERS):
    """Return the ε of one person, who is in this intake and at this position."""
    steps = Counter()
    for spend in spends:
        first, last = spend.get("intakes", (intake, intake))
        if spend["cohort"][0] <= position < spend["cohort"][1] and first <= intake <= last:
            steps[spend["sample_rate"], spend["noise_multiplier"]] += spend["steps"]
    return _composed(frozenset(steps.items()), delta, tuple(orders))


@functools.cache
def _composed(steps, delta, orders):
    accountant = RdpAccountant(orders)
    for (rate, noise), count in steps:
        step = dp_accounting.PoissonSampledDpEvent(rate, dp_accounting.GaussianDpEvent(noise))
        accountant.compose(step, count)
    return accountant.get_epsilon(delta)
