import math

import numpy as np
import pytest
from scipy import special, stats

from rescind.audit.guesses import Guesser
from rescind_ledger.accounting.lower_bound import chance_of, epsilon_lower_bound


@pytest.mark.parametrize(("right", "guesses"), [(75, 100), (100, 100), (860, 860), (1439, 1510)])
def test_without_delta_it_is_clopper_and_pearsons_bound(right, guesses):
    lowest_rate = stats.beta.ppf(0.05, right, guesses - right + 1)
    bound = epsilon_lower_bound(right, guesses=guesses, canaries=5000, delta=0, confidence=0.95)
    assert bound == pytest.approx(special.logit(lowest_rate), abs=2e-4)


def test_the_term_for_delta_on_a_case_worked_by_hand():
    # At a rate of 3/4, two guesses are both right with 9/16, one with 6/16 and none with 1/16.
    # The larger of 6/16 and (6/16 + 1/16) / 2 counts 2 × canaries × δ times.
    chance = chance_of(2, guesses=2, canaries=10, epsilon=math.log(3), delta=0.01)
    assert chance == pytest.approx(9 / 16 + 2 * 10 * 0.01 * 6 / 16)


@pytest.mark.parametrize(
    ("right", "guesses", "canaries", "delta", "expected"),
    [(75, 100, 100, 1e-4, 0.699), (75, 100, 1000, 1e-4, 0.673), (1439, 1510, 10**5, 1e-5, 2.675)],
)
def test_the_papers_own_examples(right, guesses, canaries, delta, expected):
    bound = epsilon_lower_bound(
        right, guesses=guesses, canaries=canaries, delta=delta, confidence=0.95
    )
    assert bound == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("right", [0, 50, 55])
def test_guesses_near_chance_prove_nothing(right):
    assert epsilon_lower_bound(right, guesses=100, canaries=100, delta=1e-5, confidence=0.95) == 0


def test_the_best_of_several_ways_to_guess_keeps_its_confidence_on_randomised_response():
    """Randomised response is the mechanism for which the bound is tight."""
    random, guesser, bounds = np.random.default_rng(0), Guesser(delta=1e-9, risk=0.2), []
    for _ in range(150):
        included = random.random(200) < 0.5
        answers = included == (random.random(200) < special.expit(1))
        bounds.append(guesser.finding(answers.astype(float), included).epsilon_lower_bound)
    assert np.mean(np.array(bounds) > 1) <= 0.2
    assert np.median(bounds) > 0.6
