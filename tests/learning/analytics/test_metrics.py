import numpy as np
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from rescind_crypto.mechanism import Mechanism
from rescind_learning.analytics import metrics
from rescind_learning.data.persons import Examples
from rescind_learning.labels.classification import Classification
from rescind_learning.labels.regression import Regression

TWO = Classification("y", {"no": ["0"], "yes": ["1"]})
NUMBER = Regression("y", (10, 30))


def scored(count, share=0.3):
    random = np.random.default_rng(0)
    labels = (random.random(count) < share).astype(np.int64)
    logits = np.stack([np.zeros(count), random.normal(1.5 * labels - 1)], axis=1)
    rows = Examples(inputs=np.zeros((count, 1), np.float32), labels=labels, forget=labels == 1)
    return logits, rows


def test_without_noise_the_figures_are_scikit_learns():
    logits, rows = scored(3000)
    accuracy, auroc = metrics.quality(metrics.quality_tally(TWO, logits, rows, 1024), noise=0)
    assert accuracy.value == pytest.approx(accuracy_score(rows.labels, logits.argmax(1)))
    assert auroc.value == pytest.approx(roc_auc_score(rows.labels, logits[:, 1]), abs=1e-3)


def test_the_margins_cover_the_noise():
    logits, rows = scored(3000)
    tally = metrics.quality_tally(
        TWO, logits, rows, metrics.score_bins(classes=2, persons=3000, noise=4)
    )
    exact, mechanism = metrics.quality(tally, noise=0), Mechanism(noise_multiplier=4)
    draws = [
        metrics.quality(mechanism.add_noise(tally, sensitivity=2**0.5), noise=4) for _ in range(600)
    ]
    for truth, figures in zip(exact, zip(*draws, strict=True), strict=True):
        assert 0.88 < np.mean([abs(f.value - truth.value) <= f.margin for f in figures]) < 0.995


def test_a_figure_that_the_noise_drowns_is_not_given():
    assert metrics.quality(np.array([3.0, 1.0, 1, 1, 1, 1]), noise=10) == (None, None)


@pytest.mark.parametrize("bins", [0, 16])
def test_one_person_moves_a_tally_by_its_stated_sensitivity(bins):
    logits, rows = scored(1)
    quality = metrics.quality_tally(TWO, logits, rows, bins)
    assert np.linalg.norm(quality) == pytest.approx(metrics.quality_sensitivity(bins))
    assert np.linalg.norm(metrics.check_tally(TWO, logits, -logits, rows)) == pytest.approx(1)


def test_a_regressions_tallies_give_the_mean_absolute_error_and_stay_within_one():
    labels, outputs = np.array([-1, 0.5], np.float32), np.array([[90.0], [0.25]])
    rows = Examples(inputs=np.zeros((2, 1), np.float32), labels=labels, forget=labels > 1)
    accuracy, _ = metrics.quality(metrics.quality_tally(NUMBER, outputs, rows, 0), noise=0)
    assert NUMBER.scores(accuracy).error.value == pytest.approx((20 + 2.5) / 2)
    tally = metrics.check_tally(NUMBER, outputs, -outputs, rows)
    assert (tally.min(), tally.sum()) == pytest.approx((0, 2))


def test_the_check_tells_retained_from_forgotten_and_before_from_after():
    _, rows = scored(100)
    perfect = np.eye(2)[rows.labels]
    always_zero = np.tile([1.0, 0.0], (100, 1))
    figures = metrics.check(metrics.check_tally(TWO, perfect, always_zero, rows), noise=0)
    assert [figure.value for figure in figures] == [1, 1, 1, 0]
