"""The figures of an evaluation: exact without noise, and honest about their margins with it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from benchmarks.accuracy.baselines import score
from benchmarks.harness.evaluation import Population, population, single_figures, spec_for
from rescind_core.quality import MOST_ROWS, Decision
from rescind_learning.analytics.evaluation.binning import DEFAULT_BINNING, ScoreSurvey
from rescind_learning.analytics.evaluation.check import CheckLayout
from rescind_learning.analytics.evaluation.layout import EvaluationLayout
from rescind_learning.analytics.evaluation.metrics import sigmoid

KINDS = ("two", "several", "number", "survival")
GROUPS = {"groups": ["sex", "age"], "bands": {"age": [40, 65]}}
AT_A_FIFTH = Decision(threshold=0.2)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_two_classes_agree_with_scikit_learn(random):
    rows = population("two", size=20_000)
    found = rows.evaluate(spec_for("two"), random, decision=AT_A_FIFTH).figures
    risks, labels = sigmoid(rows.outputs[:, 1]), rows.labels
    expected = {
        "auroc": metrics.roc_auc_score(labels, risks),
        "average_precision": metrics.average_precision_score(labels, risks),
        "accuracy": metrics.accuracy_score(labels, risks >= 0.2),
        "recall": metrics.recall_score(labels, risks >= 0.2),
        "precision": metrics.precision_score(labels, risks >= 0.2),
        "calibration": labels.mean() / risks.mean(),
    }
    values = {name: one.value for name, one in single_figures(found).items()}
    assert values == pytest.approx(expected, abs=0.004)
    assert found.accuracy.baseline == pytest.approx(1 - labels.mean(), abs=1e-3)
    assert found.average_precision.baseline == pytest.approx(labels.mean(), abs=1e-3)
    assert (found.auroc.noise_margin, found.count.value, found.lost) == (0, 20_000, ())


def test_several_classes_have_a_recall_each(random):
    rows = population("several", size=5000)
    found = rows.evaluate(spec_for("several"), random).figures
    expected = metrics.recall_score(rows.labels, rows.outputs.argmax(axis=1), average=None)
    assert [one.value for one in found.recall.values()] == pytest.approx(expected, abs=1e-3)
    assert found.accuracy.baseline == pytest.approx(np.bincount(rows.labels).max() / 5000, abs=1e-3)


def test_an_error_stands_beside_that_of_the_best_constant(random):
    rows = population("number", size=5000)
    error = rows.evaluate(spec_for("number"), random).figures.error
    assert error.value == pytest.approx(
        100 * abs(rows.outputs[:, 0] - rows.labels).mean(), rel=0.01
    )
    constant = 100 * abs(np.median(rows.labels) - rows.labels).mean()
    assert error.baseline == pytest.approx(constant, rel=0.01)


def test_survival_has_harrells_c_index_and_a_calibration(random):
    rows = population("survival", size=3000)
    found = rows.evaluate(spec_for("survival"), random).figures
    assert found.c_index.value == pytest.approx(
        score("c_index", rows.labels, rows.outputs), abs=0.004
    )
    assert found.calibration.value == pytest.approx(1, abs=found.calibration.margin)
    rows.outputs += 1
    assert rows.evaluate(spec_for("survival"), random).figures.calibration.value < 0.6


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("persons", "noise"), [(3000, 5), (500, 4), (400, 0)])
def test_the_intervals_cover_the_true_figures_about_95_times_in_100(kind, persons, noise, random):
    """Each trial draws new persons and new noise. `make bench-evaluation` has more of both."""
    rows, spec = population(kind, size=40_000, centre=-1.5), spec_for(kind)
    true = single_figures(rows.evaluate(spec, random, decision=AT_A_FIFTH).figures)
    trials = 150 if kind == "number" else 25
    errors = [
        abs(found.value - true[name].value) / found.margin
        for _ in range(trials)
        for name, found in single_figures(
            rows.evaluate(spec, random, persons=persons, noise=noise, decision=AT_A_FIFTH).figures
        ).items()
    ]
    assert len(errors) > 0.75 * trials * len(true)
    assert np.mean(np.array(errors) <= 1) >= 0.9
    assert np.mean(errors) > 0.22  # It is 0.4 for exact intervals, so these are not twice too wide.


def test_the_intervals_allow_for_rows_of_one_person_being_alike(random):
    persons, spec = population("two", size=5000, centre=0), spec_for("two")
    rows = Population(
        persons.outputs.repeat(4, axis=0), persons.labels.repeat(4), np.arange(5000).repeat(4)
    )
    single, fourfold = (one.evaluate(spec, random).figures for one in (persons, rows))
    assert (single.count.value, fourfold.count.value) == (5000, 20_000)
    assert fourfold.auroc.margin == pytest.approx(single.auroc.margin, rel=0.05)


def test_the_intervals_allow_for_persons_whose_many_rows_count_for_less(random):
    """The 3% with the highest scores have eight rows, and the others one or two."""
    persons, spec = population("two", size=20_000), spec_for("two")
    scores, numbers = persons.outputs[:, 1], np.arange(20_000)
    owners = numbers.repeat(np.where(scores > np.quantile(scores, 0.97), 8, 1 + (numbers % 4 == 0)))
    rows = Population(persons.outputs[owners], persons.labels[owners], owners)
    true, found = (
        rows.evaluate(spec, random, noise=noise, decision=AT_A_FIFTH).figures.accuracy
        for noise in (0, 12)
    )
    assert 2 * found.noise_margin < abs(found.value - true.value) < found.margin < 0.12


def test_noise_seldom_passes_for_second_rows(random):
    rows, survey = population("two", size=7000), ScoreSurvey(spec_for("two").data, noised=True)
    total = survey.tally(rows.outputs, np.ones(7000))
    noised = total + 28 * random.normal(size=(40, survey.length))
    assert sum(survey.binning(one, 28, 5.6).rows_each > 1 for one in noised) <= 1


def test_each_group_has_its_own_figures_and_together_they_are_the_whole(random):
    rows, spec = population("two", size=20_000, centre=0), spec_for("two", evaluation=GROUPS)
    women = rows.groups["sex"] == 0
    rows.outputs[women] *= -1
    rows.groups["age"][:1000] = np.nan
    result = rows.evaluate(spec, random, noise=3)
    by_sex, by_age = result.groups["sex"], result.groups["age"]
    assert list(by_sex) == ["f", "m"]
    assert list(by_age) == ["under 40", "40 to under 65", "65 or more", "(blank)"]
    for own, figures in zip((women, ~women), by_sex.values(), strict=True):
        true = metrics.roc_auc_score(rows.labels[own], rows.outputs[own, 1])
        assert figures.auroc.value == pytest.approx(true, abs=2 * figures.auroc.noise_margin)
    counts = [one.count.value for one in by_age.values()]
    assert counts == pytest.approx([7600, 4750, 6650, 1000], rel=0.05)
    assert sum(counts) == pytest.approx(result.figures.count.value, abs=2)


def test_a_figure_that_the_noise_hides_is_lost_and_not_made_up(random):
    found = population("two", size=30).evaluate(spec_for("two"), random, noise=20).figures
    assert {"auroc", "average_precision", "accuracy"} <= set(found.lost)
    assert (found.auroc, found.accuracy) == (None, None)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=25)
@given(
    rows=st.integers(1, 40),
    rows_each=st.integers(1, MOST_ROWS),
    alike=st.booleans(),
    scale=st.sampled_from([1, 1e38]),
    groups=st.booleans(),
)
def test_one_person_moves_no_sum_by_more_than_its_sensitivity(
    kind, rows, rows_each, alike, scale, groups
):
    spec, drawn = spec_for(kind, evaluation=GROUPS if groups else {}), population(kind, size=rows)
    places = np.arange(rows) * (not alike)
    cells = {name: cells[places] for name, cells in drawn.groups.items()}
    person = Population(
        scale * drawn.outputs[places], drawn.labels[places], np.zeros(rows, int), cells
    )
    binning = DEFAULT_BINNING.model_copy(update={"rows_each": rows_each})
    layout, check = (
        EvaluationLayout(spec, binning, noised=True),
        CheckLayout(spec, binning, noised=True),
    )
    survey = ScoreSurvey(spec.data, noised=True)
    norms = [
        np.linalg.norm(person.sum(tally, most=binning.rows_read)) / sensitivity
        for tally, sensitivity in (
            (lambda b: layout.tally(b.inputs, b), rows_each),
            (lambda b: check.tally(b.inputs, -b.inputs, b), rows_each),
            (lambda b: survey.tally(b.inputs[b.firsts], b.weights_by_person.sum(axis=1)), 1),
        )
    ]
    assert max(norms) <= 1 + 1e-12
    if alike and rows >= rows_each:  # No budget is wasted either.
        assert norms[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("kind", "figure"),
    [("two", "auroc"), ("several", "retained"), ("number", "error"), ("survival", "c_index")],
)
def test_a_check_gives_what_a_run_has_cost_of_the_main_figure(kind, figure, random):
    rows, layout = (
        population(kind, size=8000),
        CheckLayout(spec_for(kind), DEFAULT_BINNING, noised=True),
    )

    def checked(change):
        total = rows.sum(lambda b: layout.tally(b.inputs, change(b.inputs), b), most=1)
        return layout.result(total + 3 * random.normal(size=layout.length), 3)

    same, (figures, cost) = checked(lambda outputs: outputs), checked(lambda outputs: -outputs)
    assert abs(same.cost.value) <= 1.5 * same.cost.margin < 0.2
    before, after = figures[f"{figure}_before"].value, figures[f"{figure}_after"].value
    expected = after / before - 1 if kind == "number" else before - after
    assert cost.value == pytest.approx(expected, rel=0.01)
    assert cost.value > 3 * cost.margin
