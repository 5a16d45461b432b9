"""Every change of stage, of a job and of the run that serves a request. No other code sets one.

A job:   training ─► evaluating ─► serving, and from any of them ─► withdrawn ─► cancelled
         serving or withdrawn ─► retired

A run:   repairing ─► sealing ─► sealed           for erasures, refreshes and retirement
         repairing ─► restricted ─► dissolved     for restrictions

A request has no stage of its own. It waits for its signatures, then for a run, and from then on
is as far as that run. `REQUEST_STATES` says what users are shown for each.
"""

from collections.abc import Mapping
from typing import Literal

from rescind_coordinator.storage.runs import ErasureRun
from rescind_coordinator.storage.stages import JobStage, RequestState, RunStage
from rescind_coordinator.storage.tables import JobRow

JobEvent = Literal["trained", "evaluated", "model lost", "cancelled", "retired"]
RunEvent = Literal["model replaced", "sealed", "adapter laid", "dropped"]

JOB_STAGES: Mapping[tuple[JobStage, JobEvent], JobStage] = {
    ("training", "trained"): "evaluating",
    ("evaluating", "evaluated"): "serving",
    # No round could run, no unlearning method could, or the weights file is lost.
    ("training", "model lost"): "withdrawn",
    ("evaluating", "model lost"): "withdrawn",
    ("serving", "model lost"): "withdrawn",
    ("withdrawn", "model lost"): "withdrawn",
    # An operator can cancel only before a model is in service. A restored coordinator cancels any.
    ("training", "cancelled"): "cancelled",
    ("evaluating", "cancelled"): "cancelled",
    ("serving", "cancelled"): "cancelled",
    ("withdrawn", "cancelled"): "cancelled",
    ("serving", "retired"): "retired",
    ("withdrawn", "retired"): "retired",
}

RUN_STAGES: Mapping[tuple[RunStage, RunEvent], RunStage] = {
    ("repairing", "model replaced"): "sealing",
    ("sealing", "sealed"): "sealed",
    ("repairing", "adapter laid"): "restricted",
    # The job has ended, or a refresh is given up. Or a restriction is lifted, or the model under
    # its adapter has changed.
    ("repairing", "dropped"): "dissolved",
    ("sealing", "dropped"): "dissolved",
    ("restricted", "dropped"): "dissolved",
}

REQUEST_STATES: Mapping[RunStage, RequestState] = {
    "repairing": "under way",
    "sealing": "under way",
    "sealed": "sealed",
    "restricted": "in force",
    "dissolved": "ended",
}


class StageError(RuntimeError):
    """The coordinator has tried a change of stage that the tables do not have."""


def advance_job(row: JobRow, event: JobEvent) -> JobRow:
    """Move the job to its next stage, for the caller to save. An ended job names no weights."""
    if (row.stage, event) not in JOB_STAGES:
        raise StageError(f"a job that is {row.stage} cannot take the event {event!r}")
    row.stage = JOB_STAGES[row.stage, event]
    if row.stage in ("withdrawn", "cancelled", "retired"):
        row.model = row.own_total = row.strategy_state = None
        row.shards = []
    return row


def advance_run(run: ErasureRun, event: RunEvent) -> ErasureRun:
    """Move the run to its next stage, for the caller to save."""
    if (run.stage, event) not in RUN_STAGES:
        raise StageError(f"a run that is {run.stage} cannot take the event {event!r}")
    run.stage = RUN_STAGES[run.stage, event]
    run.settled = run.stage == "dissolved"
    return run
