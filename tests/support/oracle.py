"""ε by Google's dp-accounting, from nothing but a ledger's documented fields."""

import json

import dp_accounting
from dp_accounting.rdp import RdpAccountant

from rescind_ledger.accounting.rdp import ORDERS


def oracle_epsilon(ledger, delta, orders=ORDERS):
    spends = [entry for entry in map(json.loads, ledger.splitlines()) if entry["kind"] == "spend"]
    worst = 0.0
    for position in {spend["cohort"][0] for spend in spends}:
        steps = {}
        for spend in spends:
            if spend["cohort"][0] <= position < spend["cohort"][1]:
                key = spend["sample_rate"], spend["noise_multiplier"]
                steps[key] = steps.get(key, 0) + spend["steps"]
        accountant = RdpAccountant(orders)
        for (rate, noise), count in steps.items():
            step = dp_accounting.PoissonSampledDpEvent(rate, dp_accounting.GaussianDpEvent(noise))
            accountant.compose(step, count)
        worst = max(worst, accountant.get_epsilon(delta))
    return worst
