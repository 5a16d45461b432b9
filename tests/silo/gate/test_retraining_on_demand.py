"""Retraining without a request, against a coordinator that may lie."""

import pytest

from rescind_proto import pb
from rescind_silo.erasure import sealing
from rescind_silo.refusal import RefusalError
from tests.support.data import table_rows, table_spec
from tests.support.desk import Desk, refusal

NO_REQUEST = pb.Erasure(seed=b"again")


def desk_of(folder, **changes):
    return Desk(folder, table_spec(**changes), rows=table_rows("bern", 9)).start()


@pytest.mark.parametrize(
    "changes", [{"erasure": {"method": "retrain"}}, {"privacy": "none", "erasure": {"shards": 2}}]
)
def test_a_private_or_sharded_job_needs_a_request(tmp_path, changes):
    desk = desk_of(tmp_path, **changes)
    assert refusal(desk, retraining=NO_REQUEST, loss="retrain") == "NOT_REQUESTED"


def test_a_silo_that_has_withdrawn_takes_no_part(tmp_path):
    desk = desk_of(tmp_path, privacy="none")
    desk.ask(check=NO_REQUEST)
    desk.silo.leave(desk.digest, "withdrawn")
    assert refusal(desk, retraining=NO_REQUEST, loss="retrain") == "WITHDRAWN"
    assert refusal(desk, check=NO_REQUEST) == "WITHDRAWN"


@pytest.mark.parametrize("reuses_the_seed", [False, True])
def test_its_seal_cannot_bring_erased_weights_back(tmp_path, reuses_the_seed):
    desk = desk_of(tmp_path, privacy="none")
    state_dir = desk.silo.state_dir
    old = state_dir.checkpoints(desk.digest).put(desk.network.serialise(desk.weights))
    desk.silo.requests("colours").erase_person("somebody")
    repaired = pb.Seal(erasure=desk.erasure(), model="1" * 64, history=pb.Seal.WITH_THE_RUN)
    sealing.seal(state_dir, desk.digest, repaired)
    erasure = pb.Erasure(seed=repaired.erasure.seed) if reuses_the_seed else NO_REQUEST
    for model in (old, repaired.model):
        order = pb.Seal(erasure=erasure, model=model, history=pb.Seal.THE_RUN_ALONE)
        with pytest.raises(RefusalError) as raised:
            sealing.seal(state_dir, desk.digest, order)
        assert raised.value.code == pb.OLD_WEIGHTS
