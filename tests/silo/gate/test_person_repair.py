"""Unlearning a person moves the weights in training's direction, and only a little way."""

import numpy as np
import pytest

from rescind_crypto.mechanism import Mechanism
from rescind_learning.unlearning.fused.adapter import Adapter
from rescind_proto import pb
from tests.support.data import table_rows, table_spec
from tests.support.desk import Desk


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"training": {"class_weights": {"red": 5}, "learning_rate": 0.01}},
        {"erasure": {"learning_rate": 3}},
        {"privacy": "none", "training": {"clip_norm": 0.01}},
    ],
    ids=["defaults", "class weights", "a rate for erasure", "no privacy"],
)
def test_its_update_is_a_small_part_of_a_step_of_training(tmp_path, monkeypatch, changes):
    monkeypatch.setattr(Mechanism, "add_noise", lambda self, total, **_: total)
    training = {"local_steps": 1, "sample_rate": 1} | changes.get("training", {})
    spec = table_spec(**changes | {"model": {"kind": "mlp"}, "training": training})
    desk = Desk(tmp_path, spec, rows=table_rows("bern", 300)).start()
    desk.weights *= 5  # So that clipping shortens some persons' gradients, and not others.
    desk.silo.requests("colours").erase_person(table_rows("bern", 1)[0][0], None)
    erasure, plan = desk.erasure(), desk.job.plan
    places = Adapter(desk.network, ["output"], erasure.seed, plan.adapter_weights).places

    step, repair = desk.ask(training=pb.Erasure())[places], desk.ask(repair=erasure)
    rounds = plan.erasure_runs * plan.repair_rounds
    assert np.linalg.norm(rounds * repair - step / 100) < 0.01 * np.linalg.norm(step / 100)
