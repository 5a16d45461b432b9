from typing import get_args

import pytest

from rescind_coordinator.jobs import deadline
from rescind_coordinator.jobs.lifecycle import (
    JOB_STAGES,
    RUN_STAGES,
    StageError,
    advance_job,
    advance_run,
)
from rescind_coordinator.storage.runs import ErasureRun, Progress, Seals
from rescind_coordinator.storage.stages import JobStage, RunStage
from rescind_coordinator.storage.tables import JobRow
from rescind_ledger.entries.certificate import Check
from rescind_ledger.entries.head import Head


def job(stage):
    shard = {"round": 1, "weights": "w", "openings": []}
    return JobRow(
        "d", "n", b"", stage, model="m", own_total="t", shards=[shard], strategy_state="s"
    )


def run(**fields):
    return ErasureRun(
        job="d", number=1, requests=["r"], method="fused", seed=b"s", model_before="m", **fields
    )


def test_every_stage_can_be_reached_and_only_the_last_ones_are_final():
    assert {"training", *JOB_STAGES.values()} == set(get_args(JobStage))
    assert {"repairing", *RUN_STAGES.values()} == set(get_args(RunStage))
    assert set(get_args(JobStage)) - {stage for stage, _ in JOB_STAGES} == {"cancelled", "retired"}
    assert set(get_args(RunStage)) - {stage for stage, _ in RUN_STAGES} == {"sealed", "dissolved"}


@pytest.mark.parametrize("event", ["model lost", "cancelled"])
@pytest.mark.parametrize("stage", ["training", "evaluating", "serving"])
def test_a_job_that_ends_names_no_weights(stage, event):
    assert not any(advance_job(job(stage), event).weights_named())


def test_a_withdrawn_model_never_returns_and_a_sealed_run_is_never_dropped():
    with pytest.raises(StageError):
        advance_job(job("withdrawn"), "evaluated")
    with pytest.raises(StageError):
        advance_run(run(stage="sealed"), "dropped")


def test_a_run_is_stored_whole():
    head = Head(seq=3, digest="0" * 64, signature="0" * 128)
    progress = Progress(base="b", layers=["output"], adapter="a", rounds=2, upload_bytes=9)
    stored = run(
        progress=progress,
        check=Check(),
        seals=Seals(confirmations={"bern": head}, receipts=["bern"]),
    )
    assert ErasureRun.from_row(stored.to_row()) == stored
    assert ErasureRun.from_row(run().to_row()) == run()


@pytest.mark.parametrize(
    ("running", "by_the_date", "left"),
    [
        (0, 0, 21),
        (0, 22, 7),  # A clock that stays ahead, or a long outage.
        (8, None, 13),  # A clock that has just jumped.
        (7, 21, 0),
        (21, -400, 0),
    ],
)
def test_the_date_alone_never_ends_the_wait_for_silos(running, by_the_date, left):
    assert deadline.seconds_left(21, running=running, by_the_date=by_the_date) == left
