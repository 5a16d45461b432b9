import numpy as np
import pytest

from rescind_core.errors import ProtocolError
from rescind_crypto.mechanism import Mechanism
from rescind_proto import pb
from tests.support.data import table_spec
from tests.support.desk import Desk
from tests.support.federation import charges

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
