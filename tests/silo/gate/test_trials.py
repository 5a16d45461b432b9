"""A silo spends no budget on a model that fails, whether before or after the approval."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch import nn

from rescind_coordinator.storage.state_dir import StateDir
from rescind_core.errors import InputError
from rescind_learning.models.factory import build_network
from rescind_proto import pb
from rescind_silo.gate import data_parallel
from rescind_silo.refusal import RefusalError
from tests.support.data import table_rows, table_spec
from tests.support.desk import Desk, refusal
from tests.support.federation import charges
from tests.support.models import plugin

NOTHING = pb.Empty()
PICKY = """
class Picky(nn.Module):
    def forward(self, x):
        return x / (x[:, :1] != 0.125)
"""


@contextmanager
def failing_device(*, calls=range(10**9), nan=False):
    """Stand in for a GPU whose linear kernel fails, in these calls."""
    count = iter(range(10**9))

    def kernel(layer, _, output):
        if isinstance(layer, nn.Linear) and next(count) in calls:
            if nan:
                return output * torch.nan
            raise RuntimeError("CUDA error: no kernel image is available for execution")
        return output

    with nn.modules.module.register_module_forward_hook(kernel):
        yield


def desk_with_a_plugin(folder, monkeypatch, rows=None):
    code, model = plugin("nn.Sequential(Picky(), nn.Linear(2, outputs))", PICKY)
    desk = Desk(folder, table_spec(model=model), rows)
    desk.silo.allow_plugin("ours", code)
    with StateDir.open_or_create(folder / "coordinator") as coordinator:
        coordinator.plugins.install(code)

        def build(model, data):
            (start,) = (folder / "coordinator" / "starts").iterdir()
            desk.silo.state_dir.models.starts.put(start.read_bytes())
            return build_network(model, data, files=desk.silo.state_dir.models.files(desk.job))

    monkeypatch.setattr("tests.support.desk.build_network", build)
    monkeypatch.setattr(Desk, "_adapter_values", lambda _: b"")
    return desk


def approvals(desk):
    with desk.silo.state_dir.journal.open() as ledger:
        return list(ledger.approvals)


@pytest.mark.parametrize("nan", [False, True])
def test_a_job_is_not_approved_on_a_device_that_fails(tmp_path, nan):
    desk = Desk(tmp_path)
    document = desk.submit()
    with failing_device(nan=nan), pytest.raises(InputError, match="does not run on the device"):
        desk.silo.approve(document, digest=desk.digest)
    assert not approvals(desk)


def test_a_plugin_that_fails_on_the_silos_own_rows_is_not_approved(tmp_path, monkeypatch):
    rows = table_rows("bern", 30)
    rows[20] = (rows[20][0], 0.125, 0, "red")
    desk = desk_with_a_plugin(tmp_path, monkeypatch, rows)
    with pytest.raises(InputError, match=r"'ours' fails on .*bern\.csv, line 22"):
        desk.silo.approve(desk.submit(), digest=desk.digest)
    assert not approvals(desk)


@pytest.mark.parametrize("nan", [False, True])
def test_a_device_that_fails_after_the_approval_costs_nothing(tmp_path, nan):
    desk = Desk(tmp_path).start()
    with failing_device(nan=nan):
        assert refusal(desk, training=pb.Erasure()) == "MODEL_FAILS"
        assert refusal(desk, evaluation=NOTHING) == "MODEL_FAILS"
    assert desk.ask(training=pb.Erasure()).any()


def test_an_error_in_a_built_in_model_is_never_taken_for_a_rows(tmp_path):
    """The device works for both trials, and fails once in between."""
    desk = Desk(tmp_path).start()
    with failing_device(calls=[2]), pytest.raises(RuntimeError, match="no kernel image"):
        desk.ask(training=pb.Erasure())
    assert not charges(desk.silo, "training")


def test_a_device_that_fails_while_a_plugin_trains_costs_nothing(tmp_path, monkeypatch):
    desk = desk_with_a_plugin(tmp_path, monkeypatch).start()
    assert desk.ask(training=pb.Erasure()).any()
    with failing_device(calls=range(5, 10**9)), pytest.raises(RefusalError, match="MODEL_FAILS"):
        desk.ask(training=pb.Erasure())
    assert len(charges(desk.silo, "training")) == 1


def test_a_helper_whose_device_fails_sends_no_sum(tmp_path, monkeypatch):
    desk, sent = Desk(tmp_path).start(), []
    job = torch.from_numpy(np.array(list(bytes.fromhex(desk.digest)), np.uint8))
    messages = iter([{"job": job, "weights": torch.from_numpy(desk.weights)}, {}])
    monkeypatch.setattr(data_parallel, "_receive", lambda _: next(messages))
    monkeypatch.setattr(data_parallel, "_send", lambda message, _: sent.append(message))
    monkeypatch.setattr(data_parallel.dist, "get_rank", lambda: 1)
    with failing_device(nan=True), pytest.raises(ArithmeticError):
        data_parallel.run_helper(desk.silo.state_dir)
    assert not sent
