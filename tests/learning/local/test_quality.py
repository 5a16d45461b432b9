"""Figures against direct counts, and their intervals against simulation."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from rescind_learning.local import quality
from tests.support.cohorts import LABELS, cohort_of, data_with

BINARY, SURVIVAL = data_with(LABELS["auroc"]), data_with(LABELS["c_index"])


def chances(scores):
    second = 1 / (1 + np.exp(-scores))
    return np.column_stack([1 - second, second])


def test_auroc_with_ties_is_scikit_learns():
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 300)
    scores = (labels + random.normal(size=300)).round(0)
    found = quality.estimate(BINARY, chances(scores), cohort_of(labels))
    assert found.value == pytest.approx(roc_auc_score(labels, scores))


def test_the_c_index_and_its_influences_are_those_of_all_pairs():
    random = np.random.default_rng(0)
    time, event = random.integers(0, 40, 200) / 20 - 1, random.random(200) < 0.6
    risk = (random.normal(size=200) - time).round(1)
    earlier = (time[:, None] < time) | ((time[:, None] == time) & ~event)
    pairs = earlier & event[:, None]
    right = pairs * (np.sign(risk[:, None] - risk) + 1) / 2
    value = right.sum() / pairs.sum()
    found = quality.estimate(SURVIVAL, risk[:, None], cohort_of(np.column_stack([time, event])))
    assert found.value == pytest.approx(value)
    own = right - value * pairs
    assert found.influences == pytest.approx((own.sum(0) + own.sum(1)) / pairs.sum())


def test_intervals_cover_the_truth_where_a_persons_rows_are_alike():
    """Each person has five rows that nearly agree. The two models are equally good."""
    random, owners = np.random.default_rng(0), np.repeat(np.arange(120), 5)
    truth, covered, as_if_by_row, no_difference = 0.7602, [], [], []  # It is Φ(1 / √2).
    for _ in range(300):
        labels = (random.random(120) < 0.25).astype(int)[owners]
        noise = 0.95 * random.normal(size=(2, 120))[:, owners] + 0.312 * random.normal(
            size=(2, 600)
        )
        first, second = (
            quality.estimate(BINARY, chances(labels + one), cohort_of(labels, owners=owners))
            for one in noise
        )
        by_row = quality.estimate(BINARY, chances(labels + noise[0]), cohort_of(labels))
        for found, interval, wanted in (
            (covered, first.share_interval(30), truth),
            (as_if_by_row, by_row.share_interval(30), truth),
            (no_difference, (first - second).interval(), 0),
        ):
            found.append(interval.low <= wanted <= interval.high)
    assert 0.92 < np.mean(covered) < 0.99
    assert 0.92 < np.mean(no_difference) < 0.99
    assert np.mean(as_if_by_row) < 0.75


def test_a_perfect_score_still_has_an_interval_and_four_rows_prove_no_difference():
    data, labels = data_with(LABELS["accuracy"]), np.arange(60) % 3
    wrong = np.where(np.arange(60) < 4, (labels + 1) % 3, labels)
    perfect, other = (
        quality.estimate(data, np.eye(3)[one], cohort_of(labels)) for one in (labels, wrong)
    )
    assert 0.9 < perfect.share_interval(60).low < 0.95
    assert (perfect - other).interval().low < 0
