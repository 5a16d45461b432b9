"""A δ that is too small for the precision of the noise sampler is refused."""

import pytest

from rescind_coordinator.planning import planner
from rescind_core.errors import InputError
from rescind_crypto.hashing import content_digest
from rescind_learning.job.job import Job
from tests.support.command import rescind
from tests.support.data import table_spec
from tests.support.desk import Desk


def test_the_least_delta_grows_with_the_noise_that_a_job_draws():
    privacy = {"epsilon": 4, "delta": 1e-11}
    assert planner.plan(table_spec(privacy=privacy)).bound.delta == 1e-11
    with pytest.raises(InputError, match=r"cannot honour δ = 1e-11(.|\n)*1e-8 or more"):
        planner.plan(table_spec(privacy=privacy, model={"kind": "mlp", "hidden": [1000, 1000]}))


def test_a_silo_does_not_approve_such_a_job_but_can_read_one(tmp_path):
    desk = Desk(tmp_path)
    desk.submit()
    job = desk.job.model_dump()
    for stated in (job["spec"]["privacy"], job["plan"]["bound"]):
        stated |= {"epsilon": 30, "delta": 1e-30}
    document = Job(**job).model_dump_json().encode()
    desk.silo.register("wide", desk.silo.state_dir.settings().datasets["colours"], cap=None)
    document = document.replace(b'"dataset":"colours"', b'"dataset":"wide"')
    with pytest.raises(InputError, match="cannot honour δ = 1e-30"):
        desk.silo.approve(document, digest=content_digest(document))


def test_a_datasets_budget_cannot_have_too_small_a_delta(tmp_path):
    desk = Desk(tmp_path)
    options = ("--person", "id", "--epsilon", 8, "--yes", "--dir", desk.silo.state_dir.folder)
    result = rescind("silo", "register", "other", desk.file, "--delta", 1e-20, *options)
    assert result.exit_code == 2
    assert "cannot honour δ = 1e-20" in result.stderr
