"""The membership test's false alarms, and what it flags."""

import functools
from dataclasses import replace

import numpy as np
import pytest

from rescind_learning.labels import label_kind
from rescind_learning.local import membership
from rescind_learning.local.features import features_for
from rescind_learning.local.membership import FALSE_ALARMS, MembershipTest, can_flag, verdict
from rescind_learning.local.site_models import OwnModel
from tests.support.cohorts import LABELS, drawn, spec_with, true_outputs

DIGEST = "f" * 64


@functools.cache
def site(metric, persons=300):
    spec = spec_with(LABELS[metric])
    features = features_for(spec.model, spec.data, None)
    reference = OwnModel(spec.data, features, drawn(metric, persons), quickly=True)
    return reference, lambda x: label_kind(spec.data).answers(true_outputs(metric, x), np)


@pytest.mark.parametrize(("persons", "trials"), [(1, 1500), (12, 300)])
def test_persons_whom_the_model_never_saw_are_flagged_as_rarely_as_stated(
    persons, trials, monkeypatch
):
    monkeypatch.setattr(membership, "_PERMUTATIONS", 39)
    reference, model = site("auroc")
    unseen = drawn("auroc", 20_000, seed=1)
    own = reference.answers(unseen.inputs)
    scores = (model(unseen.inputs) - own)[unseen.rows, unseen.labels]
    random, flagged = np.random.default_rng(0), []
    for _ in range(trials):
        rows = random.choice(scores, persons + 79, replace=False)
        fit, _ = membership.compare_scores(rows[:persons], rows[persons:], least=0)
        flagged.append(fit != "ordinary")
    chance = 2.5 * np.sqrt(FALSE_ALARMS / trials)
    assert FALSE_ALARMS - chance < np.mean(flagged) < FALSE_ALARMS + chance


@pytest.mark.parametrize("metric", LABELS)
def test_a_batch_is_flagged_if_it_is_fitted_too_well_or_too_badly(metric):
    (reference, model), holdout = site(metric), drawn(metric, 200, seed=1)
    erased, objective = drawn(metric, 20, seed=2), reference.objective
    test = MembershipTest(reference, holdout)

    def moved(step):
        """Return the model after a step of gradient descent, or ascent, on the erased rows."""
        outputs = objective.outputs_of(model(erased.inputs))
        outputs -= step * objective.derivatives(outputs, objective.targets(erased.labels))[0]
        return lambda x: objective.answers(outputs) if len(x) == 20 else model(x)

    step = 1 if metric == "error" else 4
    fits = [test.run(erased, moved(one), DIGEST).fit for one in (step, 0, -4)]
    assert fits == ["too good", "ordinary", "too bad"]


def test_outliers_whom_the_model_never_saw_are_not_fitted_too_badly():
    """Each has the label that the model thinks least likely, so their raw losses are the worst."""
    (reference, model), others = site("auroc", 1500), drawn("auroc", 300, seed=2)
    test = MembershipTest(reference, drawn("auroc", 400, seed=1))
    for row in np.argsort(model(others.inputs)[:, 0])[:10]:
        outlier = replace(others.only(others.rows == row), labels=np.array([0]))
        assert test.run(outlier, model, DIGEST).fit == "ordinary"


def test_only_a_test_that_flagged_the_original_model_can_pass():
    fits = ("too good", "ordinary", "too bad")
    assert {before: [verdict(before, after)[0] for after in fits] for before in (*fits, None)} == {
        "too good": ["failed", "passed", "failed"],
        "ordinary": ["failed", "inconclusive", "failed"],
        "too bad": ["failed", "inconclusive", "inconclusive"],
        None: ["failed", "inconclusive", "failed"],
    }
    assert [can_flag(*sizes) for sizes in ((1, 38), (1, 39), (3, 10), (0, 99))] == [0, 1, 1, 0]
