"""Figures as tables, plots and verdicts."""

from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.harness.evaluation import population, spec_for
from rescind.output import tables
from rescind_core.quality import Estimate, Measure
from rescind_ledger.entries.certificate import Check
from rescind_ledger.entries.coordinator import ModelMade
from rescind_ledger.entries.measurements import ColumnFigures, Described, Evaluated, SurvivalCurve
from rescind_ledger.figures import comparison, evaluation, statistics
from rescind_ledger.figures.results import Results
from rescind_report import plots

JOB, FIRST, SECOND = "0" * 64, "1" * 64, "2" * 64
TRAINED = ModelMade(job_digest=JOB, model=FIRST, rounds=1)


def evaluated(persons, noise):
    spec, random = spec_for("two", evaluation={"groups": ["sex"]}), np.random.default_rng(0)
    result = population("two", size=persons).evaluate(spec, random, noise=noise)
    return Evaluated(job_digest=JOB, model=FIRST, groups=result.groups, **dict(result.figures))


def with_auroc(value, margin, model=FIRST, noise=1):
    figure, count = Measure(value=value, margin=margin), Estimate(value=100, margin=noise)
    return Evaluated(job_digest=JOB, model=model, auroc=figure, count=count)


def test_the_noise_is_said_to_drown_a_figure_with_what_would_help():
    clear, _ = evaluation.summary(evaluated(50_000, 2))
    drowned, by_sex = evaluation.summary(evaluated(1500, 12))
    assert "AUROC" not in " ".join(clear.notes)
    assert "The noise drowns AUROC" in drowned.notes[-1]
    assert "times as many held-out persons" in drowned.notes[-1]
    assert "some figures for f, m" in by_sex.notes[0]


def test_recall_and_precision_are_given_at_any_threshold_that_the_counts_cover():
    rows = population("two", size=50_000)
    spec = spec_for("two", evaluation={"calibrate": False})
    figures = rows.evaluate(spec, np.random.default_rng(0), noise=2).figures
    flagged, point = (
        rows.outputs[:, 1] >= np.log(0.123 / 0.877),
        evaluation.at_threshold(figures, 0.123),
    )
    assert point.recall.value == pytest.approx(flagged[rows.labels == 1].mean(), abs=0.01)
    assert point.precision.value == pytest.approx(rows.labels[flagged].mean(), abs=0.01)
    assert evaluation.at_threshold(figures, 0.999).precision is None


def test_jobs_differ_only_beyond_both_margins_and_only_for_one_label():
    jobs = [
        Results.of(name, predicts, [TRAINED, with_auroc(value, 0.02)])
        for name, predicts, value in [
            ("a", "y", 0.78),
            ("b", "y", 0.8),
            ("c", "y", 0.7),
            ("d", "z", 0.9),
        ]
    ]
    found = {(one.job, one.behind, one.within_noise) for one in comparison.differences(jobs)}
    assert found == {("a", "b", True), ("c", "b", False)}
    assert "are not compared" in comparison.table(jobs).notes[-1]


def test_results_are_of_the_weights_in_service_or_say_that_they_are_not():
    first, again = with_auroc(0.7, 0.02), with_auroc(0.71, 0.04, noise=2)
    assert Results.of("j", "y", [TRAINED, first, again]).evaluation == first
    further = ModelMade(job_digest=JOB, model=SECOND, parent=FIRST, rounds=1)
    assert Results.of("j", "y", [TRAINED, first, further]).evaluation is None
    repaired = further.model_copy(update={"requests": ("r",), "method": "fused", "run": "00"})
    old = Results.of("j", "y", [TRAINED, first, repaired])
    assert "not the weights in service" in next(old.quality(in_detail=False)).notes[0]
    assert Results.of("j", "y", [TRAINED, first, repaired, with_auroc(0.6, 0.1, SECOND)]).is_current


def test_statistics_are_drawn_and_a_name_stays_text(capsys):
    name, many, share = (
        "<b>&\x1b[31m",
        Estimate(value=90, margin=5),
        Estimate(value=0.5, margin=0.1),
    )
    column = ColumnFigures(
        column=name, count=many, missing=many, mean=None, histogram=((name, many),)
    )
    curves = [
        SurvivalCurve(column="sex", group=name, points=((1, share), (2, share))),
        SurvivalCurve(column="sex", group="m", points=()),
    ]
    both = list(statistics.tables(Described(job_digest=JOB, columns=(column,), survival=curves)))
    for table in both:
        drawn = ElementTree.fromstring(plots.of(table))  # noqa: S314
        assert any("<b>&" in text for text in drawn.itertext())
    tables.show(both)
    printed = capsys.readouterr().out
    assert "#" * 30 in printed
    assert "The noise drowns the curve of 'm'." in " ".join(printed.split())
    assert "\x1b" not in printed


def test_no_curve_hides_behind_another_in_the_terminal(capsys):
    point = ((1, Estimate(value=0.5, margin=0.1)),)
    curves = [SurvivalCurve(column="ward", group=name, points=point) for name in "abcdefgh"]
    tables.show(statistics.tables(Described(job_digest=JOB, columns=(), survival=curves)))
    printed = capsys.readouterr().out
    assert f"0.50 |{'=':>61}" in printed
    assert "= several   (2 more in the table)" in printed


@pytest.mark.parametrize(
    ("cost", "margin", "verdict"),
    [
        (0.1, 0.02, "failed"),
        (0.1, 0.09, "inconclusive"),
        (0.02, 0.02, "inconclusive"),
        (0, 0.02, "passed"),
    ],
)
def test_a_repair_fails_only_if_it_costs_too_much_beyond_chance(cost, margin, verdict):
    assert Check(cost=Measure(value=cost, margin=margin), max_loss=0.03).regression == verdict
