"""What was measured of one job, or of several side by side, as text and as JSON."""

from collections.abc import Sequence
from typing import Any

from rescind.output import statistics, tables
from rescind.output.terminal import say, say_json
from rescind_core.errors import InputError
from rescind_ledger.entries.measurements import Evaluated
from rescind_ledger.figures import comparison, evaluation
from rescind_ledger.figures.results import Results


def evaluation_json(one: Evaluated | None) -> dict[str, Any] | None:
    internal = {"kind", "job_digest", "binning", "run", "order", "classes"}
    return one.model_dump(mode="json", exclude=internal) if one else None


def report(jobs: Sequence[Results], thresholds: Sequence[float], *, as_json: bool) -> None:
    if wrong := [one for one in thresholds if not 0 <= one <= 1]:
        raise InputError(
            f"The threshold {wrong[0]} is not a probability.", "Give a number from 0 to 1."
        )
    if as_json:
        differences = [one.model_dump() for one in comparison.differences(jobs)]
        say_json({"jobs": [_json(one, thresholds) for one in jobs], "differences": differences})
        return
    if len(jobs) == 1:
        (one,) = jobs
        state = "its current model has not been evaluated on the holdout"
        state = "" if one.is_current else state if one.served else "it has no model in service"
        say(": ".join(filter(None, [one.label, state])))
    tables.show(
        evaluation.at_thresholds(one.evaluation, thresholds, one.label)
        for one in jobs
        if one.evaluation and thresholds
    )
    tables.show([comparison.table(jobs)] if len(jobs) > 1 else jobs[0].tables())


def _json(one: Results, thresholds: Sequence[float]) -> dict[str, Any]:
    measured = one.evaluation
    return {
        "job": one.label,
        "model": one.served,
        "evaluation": evaluation_json(measured),
        "at_thresholds": [
            evaluation.at_threshold(measured, at).model_dump() for at in thresholds if measured
        ],
        "on_new_persons": evaluation_json(one.on_new_persons),
        "monitoring": [own.model_dump() for own in one.monitoring],
        "statistics": statistics.as_json(one.statistics),
        "kaplan_meier": statistics.survival_json(one.statistics),
        "probes": [{"model": own.model, **own.score.model_dump()} for own in one.probes],
    }
