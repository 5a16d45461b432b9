"""U-LiRA (Hayes et al., 2024), a membership inference attack on unlearned models.

It asks whether a person who was erased can be told from one who was never in the data.

Shadow models come in pairs that split the canaries between them. Each is trained, and then has its
canaries erased. For each canary, the other pairs show how it scores when it was erased, and when it
was never there. The test is the ratio of those two likelihoods. So it also catches a method that
unlearns too much, and leaves a canary's score suspiciously low.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from benchmarks.erasure.fashion import SHARES, Images, deal, load
from benchmarks.erasure.scenarios import Scenario
from rescind.targets import Person
from rescind_learning.bundle.model import Bundle

IMAGES, CANARIES = 2000, 200
FALSE_POSITIVES = 0.01
_RESAMPLES = 2000


def canaries() -> Images:
    """Return sparse random images with random labels, which a model can only memorise."""
    random = np.random.default_rng(0)
    x = (255 * (random.random((CANARIES, 28, 28)) < 0.2)).astype(np.uint8)
    return Images(x, random.integers(0, 10, CANARIES), 100_000 + np.arange(CANARIES))


def members(shadow: int) -> NDArray[np.bool_]:
    half = np.random.default_rng([1, shadow // 2]).permutation(CANARIES) < CANARIES // 2
    return half if shadow % 2 else ~half


def persons(shadow: int) -> Scenario:
    planted, state_dirs = canaries(), np.resize(list(SHARES), CANARIES)
    remaining = deal(load("train")[:IMAGES], np.random.default_rng(0))
    own = {silo: planted[members(shadow) & (state_dirs == silo)] for silo in remaining}
    return Scenario(
        name="persons",
        silos={silo: remaining[silo] + own[silo] for silo in remaining},
        remaining=remaining,
        targets=[Person(silo=silo, id=str(id)) for silo in own for id in own[silo].person],
        retained=load("t10k"),
        probes={"canaries": planted[members(shadow)]},
        public=planted[:0],
    )


def scores(model: Bundle) -> list[float]:
    """Return the log-odds of each canary's label."""
    planted = canaries()
    logits = model.network.logits(model.weights, planted.inputs()).double().numpy()
    is_label = np.eye(10, dtype=bool)[planted.y]
    return (logits[is_label] - logsumexp(np.where(is_label, -np.inf, logits), axis=1)).tolist()


def attack(by_shadow: Sequence[Sequence[float]]) -> tuple[float, float, float]:
    """Return the true-positive rate, and its 95% interval from resampling canaries and pairs."""
    observed, inside = np.array(by_shadow), np.array([members(s) for s in range(len(by_shadow))])
    # Each pair has one score of each kind for each canary.
    erased, absent = (
        np.where(kind, observed, 0).reshape(-1, 2, CANARIES).sum(axis=1)
        for kind in (inside, ~inside)
    )
    ratios = np.array(
        [
            [
                _log_density(x[pair], erased, pair) - _log_density(x[pair], absent, pair)
                for pair in range(len(x))
            ]
            for x in (erased, absent)
        ]
    )
    random, pairs = np.random.default_rng(0), len(erased)
    rates = [
        _rate(
            ratios[:, random.integers(0, pairs, pairs)][
                :, :, random.integers(0, CANARIES, CANARIES)
            ]
        )
        for _ in range(_RESAMPLES)
    ]
    low, high = np.quantile(rates, [0.025, 0.975])
    return _rate(ratios), float(low), float(high)


def _log_density(
    x: NDArray[np.float64], seen: NDArray[np.float64], pair: int
) -> NDArray[np.float64]:
    """Return each score's log-density, up to a constant, under a Gaussian fit to the other pairs.

    There are so few pairs that all canaries share one variance.
    """
    others = np.delete(seen, pair, axis=0)
    variance = others.var(axis=0, ddof=1).mean()
    return -((x - others.mean(axis=0)) ** 2 / variance + np.log(variance)) / 2


def _rate(ratios: NDArray[np.float64]) -> float:
    of_erased, of_absent = ratios
    return float((of_erased > np.quantile(of_absent, 1 - FALSE_POSITIVES)).mean())
