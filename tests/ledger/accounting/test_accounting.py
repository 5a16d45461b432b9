import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rescind_crypto.mechanism import Mechanism
from rescind_ledger.accounting import rdp
from tests.support.oracle import oracle_epsilon

WHOLE_ORDERS = [order for order in rdp.ORDERS if order == int(order)]


def as_ledger(charges):
    lines = (
        json.dumps({"kind": "spend", **mechanism.model_dump()})
        for mechanism, times in charges.items()
        for _ in range(times)
    )
    return "\n".join(lines)


mechanisms = st.builds(
    Mechanism,
    noise_multiplier=st.floats(0.8, 30),
    sample_rate=st.floats(0.01, 1),
    steps=st.integers(1, 10),
    cohort=st.sampled_from([(0, 1), (0, 0.2), (0.2, 1), (0.1, 0.5)]),
)


@settings(max_examples=25)
@given(st.dictionaries(mechanisms, st.integers(1, 20), min_size=1, max_size=4))
def test_the_filter_admits_exactly_what_dp_accounting_does(charges):
    for epsilon in (0.5, 4, 16):
        bound = rdp.bound_for(epsilon=epsilon, delta=1e-5)
        spent = oracle_epsilon(as_ledger(charges), 1e-5, [bound.order])
        assert rdp.fits(charges, bound.model_copy(update={"epsilon": spent * 1.000001}))
        assert not rdp.fits(charges, bound.model_copy(update={"epsilon": spent * 0.999999}))


def test_disjoint_cohorts_do_not_add_up_and_overlapping_ones_do():
    def cost(*cohorts):
        return rdp.cost({Mechanism(noise_multiplier=1, cohort=c): 1 for c in cohorts}, 2)

    assert cost((0, 0.2), (0.2, 1)) == 1
    assert cost((0, 0.21), (0.2, 1)) == 2


def test_a_release_without_noise_is_unbounded():
    charges = {Mechanism(noise_multiplier=0, sample_rate=0.1): 1}
    assert rdp.running_epsilon(charges, 1e-5) == math.inf
    assert not rdp.fits(charges, rdp.bound_for(epsilon=1000, delta=1e-5))


@pytest.mark.parametrize("noise", [0.01, 1e8, 1e12])
@pytest.mark.parametrize("rate", [1e-6, 0.3, 1])
def test_at_the_extremes_a_step_still_costs_something(noise, rate):
    charges = {Mechanism(noise_multiplier=noise, sample_rate=rate): 1}
    assert all(rdp.cost(charges, order) > 0 for order in WHOLE_ORDERS)
