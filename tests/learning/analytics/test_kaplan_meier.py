import numpy as np
import pytest
from scipy import stats

from rescind_learning.analytics.statistics import StatisticsLayout
from rescind_learning.data.persons import Examples
from tests.support.training import encoder_of, spec_of

LABEL = {"time": {"column": "t", "range": [0, 10]}, "event": {"column": "y", "values": [1]}}
SPEC = spec_of(LABEL, {"sex": {"categories": ["f", "m"]}}, statistics={"groups": ["sex"]})
LAYOUT = StatisticsLayout(SPEC)
RANDOM = np.random.default_rng(0)
SEX = RANDOM.choice(["f", "m", ""], 3000)
TIMES = np.ceil(RANDOM.exponential(np.where(SEX == "f", 9, 4)))
EVENTS = RANDOM.random(3000) < 0.6


def tally(rows=slice(None)):
    encoder = encoder_of(SPEC.data, {"sex": SEX[rows], "t": TIMES[rows], "y": EVENTS[rows] * 1})
    return LAYOUT.tally(
        Examples(inputs=encoder.cells, labels=encoder.labels(), forget=EVENTS[rows])
    )


def values(curve):
    return np.array([figure for _, figure in curve.points])


def test_without_noise_the_curves_are_scipys():
    curves = list(LAYOUT.survival(tally(), 0))
    assert [curve.group for curve in curves] == [None, "f", "m"]
    for curve, own in zip(curves, (SEX != "?", SEX == "f", SEX == "m"), strict=True):
        sample = stats.CensoredData.right_censored(TIMES[own], ~EVENTS[own])
        assert values(curve)[:, 0] == pytest.approx(
            stats.ecdf(sample).sf.evaluate(np.arange(1, 11))
        )


def test_the_margins_are_two_deviations_of_the_noise():
    exact, random = tally(), np.random.default_rng(1)
    noised = (exact + random.normal(0, LAYOUT.sensitivity, len(exact)) for _ in range(300))
    found = np.array([values(list(LAYOUT.survival(total, 1))[1]) for total in noised])
    assert 2 * found[:, :, 0].std(axis=0) == pytest.approx(found[0, :, 1], rel=0.15)
    assert [curve.points for curve in LAYOUT.survival(exact, 1000)] == [[], [], []]


def test_one_person_moves_the_counts_by_at_most_the_sensitivity():
    norms = [np.linalg.norm(tally(slice(row, row + 1))) for row in range(40)]
    assert max(norms) == pytest.approx(LAYOUT.sensitivity)
