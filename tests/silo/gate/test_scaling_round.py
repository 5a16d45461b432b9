from dataclasses import replace

import numpy as np
import pytest

from rescind_core.errors import ProtocolError
from rescind_core.kinds.methods import Loss
from rescind_core.kinds.tasks import Purpose
from rescind_crypto.mechanism import Mechanism
from rescind_learning.data.persons import Examples
from rescind_learning.job.local_training import local_training
from rescind_learning.job.task_params import TaskParams
from rescind_learning.unlearning.fused.adapter import Adapter
from rescind_proto import pb
from tests.support.data import table_spec
from tests.support.desk import Desk
from tests.support.federation import charges
from tests.support.gradients import persons_of

LEARNS = {"data": {"scaling": "learn"}, "training": {"rounds": 5}}


@pytest.mark.parametrize("noise", ["local", "distributed"])
def test_its_counts_get_the_whole_noise_of_a_round_and_are_charged_as_one(tmp_path, noise):
    features = {"u": {"categories": list(range(2000))}, "v": {"range": [-1, 1]}}
    data, privacy = {"scaling": "learn", "features": features}, {"epsilon": 4, "noise": noise}
    rows = [(f"p{n}", 0, 0, "red") for n in range(9)]
    spec = table_spec(data=data, privacy=privacy, training={"rounds": 5})
    desk = Desk(tmp_path, spec, rows).start()
    of_unused_categories = desk.ask(training=pb.Erasure(), scaling_bins=4)[1:2000]
    (charge,) = charges(desk.silo, "training")
    expected = charge.noise_multiplier * np.sqrt(charge.steps)
    assert of_unused_categories.std() == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize(
    ("changes", "task"),
    [
        (LEARNS, {"training": pb.Erasure(), "round": 1}),
        (LEARNS, {"training": pb.Erasure(), "scaling_bins": 65}),
        (LEARNS, {"evaluation": pb.Empty()}),
        (LEARNS | {"privacy": {"epsilon": 4, "noise": "central"}}, {"training": pb.Erasure()}),
        ({"training": {"rounds": 5}}, {"training": pb.Erasure()}),
    ],
)
def test_only_the_first_round_of_a_job_that_learns_a_scaling_gives_them(tmp_path, changes, task):
    desk = Desk(tmp_path, table_spec(**changes)).start()
    with pytest.raises(ProtocolError, match="no scaling"):
        desk.ask(**{"scaling_bins": 4} | task)


@pytest.mark.parametrize("round", [1, 4])
def test_a_round_takes_no_more_noised_steps_than_it_is_charged(tmp_path, monkeypatch, round):
    desk, steps, add_noise = Desk(tmp_path, table_spec(**LEARNS)).start(), [], Mechanism.add_noise

    def counted(self, total, **options):
        steps.append(len(total))
        return add_noise(self, total, **options)

    monkeypatch.setattr(Mechanism, "add_noise", counted)
    desk.ask(training=pb.Erasure(), round=round)
    assert len(steps) == charges(desk.silo, "training")[0].steps
    assert steps == ([9, 3, 3, 3] if round == 4 else [9] * 4)  # The last move only the biases.


def test_recovery_from_a_silos_erasure_ends_by_calibrating_too(tmp_path, monkeypatch):
    desk, steps = Desk(tmp_path, table_spec(**LEARNS)).start(), []
    monkeypatch.setattr(
        Mechanism, "add_noise", lambda _, total, **__: steps.append(len(total)) or total
    )
    params = TaskParams(
        job=desk.job, purpose=Purpose.REPAIR, total_size=300, loss=Loss.AFTER_SUBTRACTION, round=3
    )
    places = Adapter(desk.network, ["output"], b"seed", 1).places
    rows = Examples(
        inputs=np.zeros((3, 2), np.float32), labels=np.zeros(3, int), forget=np.zeros(3, bool)
    )
    training = replace(local_training(params, desk.network, 300, len(places)), trained=places)
    training.update(desk.weights, persons_of(rows))
    assert set(desk.network.intercepts) <= set(places)
    assert steps == [len(places)] * 2 + [3] * 3
