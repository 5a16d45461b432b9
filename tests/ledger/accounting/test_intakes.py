"""The sizes of intakes, and what each owes."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rescind_crypto.mechanism import Mechanism
from rescind_ledger.accounting import rdp
from rescind_ledger.accounting.debts import Debts
from rescind_ledger.accounting.intakes import persons_in
from rescind_ledger.entries.silo import Spend

CHARGES = st.lists(
    st.tuples(
        st.builds(
            Mechanism,
            noise_multiplier=st.sampled_from([2, 9]),
            cohort=st.sampled_from([(0, 0.2), (0.2, 1), (0, 1)]),
        ),
        st.none() | st.builds(range, st.integers(0, 4), st.integers(1, 5)),
    ),
    max_size=12,
)


def sizes(*counts):
    return [
        Spend.model_construct(noise_multiplier=16, intakes=(n, n), size=size)
        for n, size in enumerate(counts)
    ]


@given(CHARGES)
def test_the_cost_is_that_of_the_worst_person_and_pooling_lowers_it_for_nobody(charges):
    debts = Debts()
    for mechanism, intakes in charges:
        debts.add(mechanism, intakes)
    persons = [
        sum(
            4 / m.noise_multiplier**2
            for m, intakes in charges
            if m.cohort[0] <= position < m.cohort[1] and (intakes is None or intake in intakes)
        )
        for intake in range(6)
        for position in (0.1, 0.7)
    ]
    assert np.isclose(debts.cost(8), max(persons))
    debts.pool()
    assert rdp.cost(debts.of(99), 8) >= max(persons) - 1e-9


def test_empty_intakes_add_nothing_and_small_ones_count_together():
    assert persons_in(sizes(120, 25, -14, 30, -3, 11)) == 120
    assert persons_in(sizes(120, 25, 14, 30, 33, 11)) == 233
    assert persons_in(sizes(20, 500, -20)) == 520
