"""An evaluation as tables: each figure beside its baseline, and what the noise has drowned."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rescind_core.quality import Figures, Measure, OperatingPoint, rounded
from rescind_ledger.entries.measurements import Evaluated
from rescind_ledger.figures.table import Curves, Table, count
from rescind_ledger.wording import counted, figure

_BASELINES = {
    "AUROC": "by guessing",
    "C-index": "by guessing",
    "average precision": "by guessing",
    "recall": "by flagging as many at random",
    "precision": "by flagging at random",
    "accuracy": "by always giving the commonest class",
    "mean absolute error": "with the best constant",
}
_NAMES = {
    "auroc": "AUROC",
    "c_index": "C-index",
    "average_precision": "average precision",
    "error": "mean absolute error",
    "accuracy": "accuracy",
    "calibration": "observed ÷ predicted",
}
_DROWNED, _USEFUL = 0.15, 0.05  # Margins of the noise: on a share, or relative to an error.
_MOST_NAMED, _ROWS_OF_THRESHOLDS = 8, 12


def named(figures: Figures) -> dict[str, Measure | None]:
    """Return the single figures that apply, by their names. One that is lost is None."""
    found = {
        name: getattr(figures, key)
        for key, name in _NAMES.items()
        if getattr(figures, key) or key in figures.lost
    }
    if point := figures.operating_point:
        found["recall"] = point.recall
        # A model that flags hardly any row has no precision, with or without noise.
        if point.precision or not point.recall or point.recall.value > _USEFUL:
            found["precision"] = point.precision
    return found


def subject(one: Evaluated) -> str:
    on = "the holdout" if one.on == "holdout" else one.on
    return f"the weights {one.model[:12]}, on {on}"


def summary(one: Evaluated) -> Iterator[Table]:
    """Yield the main figures, and those by group."""
    own = named(one)
    yield Table(
        title=f"Quality of {subject(one)}",
        header=("figure", "model", "baseline"),
        rows=[(name, figure(measure), _baseline(name, measure)) for name, measure in own.items()],
        notes=[
            _method(one),
            *_decision(one),
            *_drowned({n: _noise((n, m)) for n, m in own.items()}, one),
        ],
    )
    for column, groups in _groups(one).items():
        by_group = {group: named(figures) for group, figures in groups.items()}
        names = [name for name in own if any(name in figures for figures in by_group.values())]
        worst = {group: max(map(_noise, own.items()), default=0) for group, own in by_group.items()}
        yield Table(
            title=f"By {column}, for {subject(one)}",
            header=(column, one.unit, *names),
            rows=[
                (group, count(groups[group].count), *(_cell(figures, name) for name in names))
                for group, figures in by_group.items()
            ],
            notes=list(_drowned(worst, one, "some figures for ")),
        )


def _groups(one: Evaluated) -> dict[str, dict[str, Figures]]:
    return {
        column: {name: groups[name] for name in one.order.get(column, groups) if name in groups}
        for column, groups in one.groups.items()
    }


def details(one: Evaluated) -> Iterator[Table]:
    """Yield the calibration curve, the figures by threshold, and those by class."""
    if one.calibration and (curve := one.calibration.curve):
        risk = "confidence in the answer" if one.recall else "predicted risk"
        yield Table(
            title=f"Calibration of {subject(one)}",
            header=(risk, "share of right answers" if one.recall else "observed"),
            rows=[(f"{point.predicted:.3f}", figure(point)) for point in curve],
            notes=["The calibration was fitted to these same counts, so this flatters it a little."]
            * (one.is_fitted and one.decision is not None and one.decision.slope != 1),
            curves=Curves(
                across=risk,
                lines={"observed": [(point.predicted, point) for point in curve]},
                kind="calibration",
            ),
        )
    if points := one.thresholds:
        lines = {
            name: [(point.threshold, own) for point in points if (own := getattr(point, name))]
            for name in ("recall", "precision")
        }
        yield Table(
            title=f"Recall and precision of {subject(one)}",
            header=("threshold", "recall", "precision"),
            rows=list(map(_point, points[:: math.ceil(len(points) / _ROWS_OF_THRESHOLDS)])),
            curves=Curves(across="threshold", lines=lines),
        )
    if one.recall:
        by_group = {
            f"{column} {group}": figures.recall
            for column, groups in _groups(one).items()
            for group, figures in groups.items()
        }
        columns, classes = {"recall": one.recall, **by_group}, one.classes or list(one.recall)
        noise = {name: _noise(("recall", one.recall.get(name))) for name in classes}
        yield Table(
            title=f"Recall by class of {subject(one)}",
            header=("class", *columns),
            rows=[(name, *(_cell(own, name) for own in columns.values())) for name in classes],
            notes=[
                f"Guessing gives {1 / len(one.recall):.3f}.",
                *_drowned(noise, one, "the recall of "),
            ],
            bars=[one.recall.get(name) for name in classes],
        )


def at_threshold(figures: Figures, threshold: float) -> OperatingPoint:
    """Return recall and precision between the measured thresholds. Outside them, both are None."""

    def between(name: str) -> Measure | None:
        known = [(p.threshold, own) for p in figures.thresholds if (own := getattr(p, name))]
        if not (known and known[0][0] <= threshold <= known[-1][0]):
            return None
        places, measures = zip(*known, strict=True)
        return Measure(
            **{
                key: rounded(np.interp(threshold, places, [getattr(one, key) for one in measures]))
                for key in Measure.model_fields
            }
        )

    return OperatingPoint(
        threshold=threshold, recall=between("recall"), precision=between("precision")
    )


def at_thresholds(one: Evaluated, thresholds: Sequence[float], job: str) -> Table:
    parts: dict[str, Figures] = {"all": one}
    for column, groups in _groups(one).items():
        parts |= {f"{column} {group}": figures for group, figures in groups.items()}
    note = "Only a model of two classes has thresholds, and only if the noise leaves any."
    if points := one.thresholds:
        note = f"The counts cover thresholds from {points[0].threshold:.3g} to "
        note += f"{points[-1].threshold:.3g}. Few rows score outside them."
    return Table(
        title=f"{job} at the thresholds that you gave, for {subject(one)}",
        header=(one.unit, "threshold", "recall", "precision"),
        rows=[
            (name, *_point(at_threshold(figures, threshold)))
            for threshold in thresholds
            for name, figures in parts.items()
        ],
        notes=[note],
    )


def _point(point: OperatingPoint) -> tuple[str, ...]:
    cells = (figure(one) if one else "not known" for one in (point.recall, point.precision))
    return f"{point.threshold:.3g}", *cells


def _cell(figures: Mapping[str, Measure | None], name: str) -> str:
    return figure(measure) if (measure := figures.get(name)) else "too few rows"


def _baseline(name: str, measure: Measure | None) -> str:
    if measure and name == _NAMES["calibration"]:
        return "1 if calibrated"
    if measure is None or measure.baseline is None:
        return ""
    return f"{measure.baseline:.3f} {_BASELINES[name]}"


def _method(one: Evaluated) -> str:
    if one.binning is None or one.count is None:
        return "It counts one row of each person. A ± covers the privacy noise, and no sampling."
    each = ", one random row of each" * (one.unit == "persons")
    if one.binning.rows_each > 1 and one.count.margin:
        each = f". If a person has over {one.binning.rows_each} rows, they may count for less"
        each += ", which widens each ±" * bool(one.binning.left_out)
    noise = "the privacy noise and " * bool(one.count.margin)
    return (
        f"It counts {count(one.count)} {one.unit} at {counted(len(one.silos), 'silo')}{each}. "
        f"A ± is an interval of about 95%, and covers {noise}the sampling of persons."
    )


def _decision(one: Evaluated) -> Iterator[str]:
    if decision := one.decision:
        positive = repr(one.classes[1]) if one.classes else "the second class"
        yield f"It predicts {positive} from a probability of {decision.threshold:.3g} on."
        if decision.unmet:
            yield "No threshold was found that gives the recall or precision that the job wants."


def _noise(figure: tuple[str, Measure | None]) -> float:
    """Return a figure's margin from the noise: relative for an error or a ratio."""
    name, own = figure
    if own is None:
        return math.inf
    is_relative = name in (_NAMES["error"], _NAMES["calibration"])
    return own.noise / (max(own.value, 1e-9) if is_relative else 1)


def _drowned(margins: Mapping[str, float], one: Evaluated, of: str = "") -> Iterator[str]:
    """Yield which figures are too noisy to rely on, and what would help."""
    drowned = [name for name, margin in margins.items() if margin > _DROWNED]
    if not drowned:
        return
    listed = of + ", ".join(drowned[:_MOST_NAMED]) + " and more" * (len(drowned) > _MOST_NAMED)
    known = [margins[name] for name in drowned if margins[name] < math.inf]
    if one.count and not one.count.margin:
        yield f"There are no rows to measure {listed} on."
        return
    times = f"About {math.ceil(min(known) / _USEFUL):,} times as many" if known else "More"
    where = "held-out persons (data.holdout)" if one.on == "holdout" else "new persons"
    other = "fewer groups" if one.groups else "evaluation.repeats: 0"
    if one.on != "holdout":
        other = "a larger evaluation.monitoring"
    yield f"The noise drowns {listed}. {times} {where} would help, as would a larger ε or {other}."
    if len(known) < len(drowned) and one.classes:
        yield "Nothing helps for a class that is erased or restricted, as it has no rows."
