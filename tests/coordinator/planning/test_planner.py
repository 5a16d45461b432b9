from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rescind_coordinator.planning.planner import plan
from rescind_core.errors import InputError
from rescind_core.kinds.tasks import Purpose
from rescind_crypto.mechanism import all_allowances
from rescind_ledger.accounting import rdp
from tests.support.data import table_spec


@settings(max_examples=25)
@given(
    epsilon=st.floats(0.3, 200),
    holdout=st.sampled_from([0, 0.2, 0.9]),
    rounds=st.integers(1, 500),
    rate=st.sampled_from([0.001, 0.25, 1]),
    hidden=st.sampled_from([[4], [4, 4]]),
)
def test_the_whole_job_fits_its_epsilon_and_would_not_with_less_noise(
    epsilon, holdout, rounds, rate, hidden
):
    planned = plan(
        table_spec(
            privacy={"epsilon": epsilon},
            data={"holdout": holdout},
            training={"rounds": rounds, "sample_rate": rate},
            model={"kind": "mlp", "hidden": hidden},
        )
    )

    def fits(factor):
        charges = Counter()
        for *_, allowance in all_allowances(planned.allowances):
            noise = factor * allowance.mechanism.noise_multiplier
            mechanism = allowance.mechanism.model_copy(update={"noise_multiplier": noise})
            charges[mechanism] += allowance.times
        return rdp.fits(charges, planned.bound)

    assert fits(1)
    assert not fits(0.995)


def test_without_a_holdout_nothing_is_set_aside_for_one():
    allowances = plan(table_spec(data={"holdout": 0})).allowances
    assert allowances.keys() == {Purpose.SIZE, Purpose.TRAINING, Purpose.REPAIR}
    assert allowances[Purpose.TRAINING].mechanism.cohort == (0, 1)


def test_a_size_that_was_released_with_less_noise_is_paid_for():
    spec = table_spec()
    noises = [
        plan(spec, released_size_noise=size).allowances[Purpose.TRAINING].mechanism.noise_multiplier
        for size in (100, 2)
    ]
    assert noises[0] < noises[1]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"privacy": {"epsilon": 0.001}}, "too small"),
        ({"model": {"kind": "mlp", "hidden": [100_000, 100_000]}}, "the limit"),
    ],
)
def test_an_impossible_job_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        plan(table_spec(**changes))
