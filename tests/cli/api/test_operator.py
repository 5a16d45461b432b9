"""`rescind.Operator`, with a personal credential and no access to the coordinator's folder."""

import asyncio
import json

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import yaml

import rescind
from rescind_coordinator.storage.tables import UserRow
from rescind_crypto.hashing import content_digest
from tests.support.command import JOB
from tests.support.command import rescind as command
from tests.support.data import TRIO, person_id
from tests.support.erasure import federation_of
from tests.support.trained import trained

PLUGIN = """
import torch

def build(shape, outputs):
    return torch.nn.Linear(shape[0], outputs)
"""


def credential_for(federation, role):
    federation.coordinator.state_dir.store.save(UserRow(name=role, role=role, password=None))
    here = rescind.Operator(federation.folder / "coordinator")
    return here.issue_credential(role, federation.folder / f"{role}.credential").path


async def test_from_a_probe_to_an_export(tmp_path, monkeypatch):
    federation = await trained(tmp_path, 30, TRIO)
    monkeypatch.chdir(tmp_path)

    def work():
        operator = rescind.Operator(credential_for(federation, "operator"))
        rows = pd.DataFrame({"u": [0.5, -0.5], "v": [0, 1]})
        assert operator.public_data("colours", rows) == 2
        probed = operator.probe("colours", rows, name="<b>", label="red")
        assert [one.score.rows for one in probed.probes] == [2]
        assert "&lt;b&gt;" in probed._repr_html_()

        job = operator.job("colours")
        certificate = operator.certificate("colours", job.requests[0].id)
        assert (job.state, certificate.guarantee) == ("in service", "certified")
        model = rescind.load(operator.download("colours", "model.zip"))
        assert len(model.predict(rows).values) == 2
        assert operator.job("colours").downloads[0].by == "operator"
        for shown in (operator.status(), job, operator.compare("colours", job.digest)):
            assert "colours" in repr(shown) and "colours" in shown._repr_html_()

        auditor = credential_for(federation, "auditor")
        refused = command("operator", "download", "colours", "--out=no", "--credential", auditor)
        assert "needs the role operator" in refused.stderr
        arguments = ("operator", "export", "--job=colours", "--since=2020-01-31")
        command(*arguments, env={"RESCIND_CREDENTIAL": str(auditor), "RESCIND_DIR": "elsewhere"})
        (export,) = tmp_path.glob("rescind-colours-2020-01-31-to-*.zip")
        assert json.loads(command("verify", export, "--json").stdout)["ok"]

    async with federation.running():
        await federation.file_person("bern", person_id("bern", 1))
        await federation.finish()
        await asyncio.to_thread(work)


async def test_weights_travel_with_a_job_and_only_an_administrator_brings_code(tmp_path):
    (code := tmp_path / "model.py").write_text(PLUGIN)
    named = {"name": "small", "sha256": content_digest(code.read_bytes())}
    job = yaml.safe_load(JOB) | {"model": {"kind": "plugin", "plugin": named}}

    def work():
        operator = rescind.Operator(credential_for(federation, "operator"))
        with pytest.raises(rescind.RescindError, match="needs the role administrator"):
            operator.submit(job, plugin=code)
        assert federation.coordinator.state_dir.plugins.installed() == []
        rescind.Operator(credential_for(federation, "administrator")).install_plugin(code)

        weights = {"weight": np.full((3, 4), 0.25, np.float32), "bias": np.zeros(3, np.float32)}
        safetensors.numpy.save_file(weights, tmp_path / "w")
        job["model"]["pretrained"] = {"file": tmp_path / "w"}
        first, again = operator.submit(job, plugin=code), operator.submit(job)
        assert (first.is_new, again.is_new, again.digest) == (True, False, first.digest)
        assert first.silos == sorted(TRIO)
        assert federation.coordinator.state_dir.offered.held() == ()
        elsewhere = operator.submit(yaml.safe_load(JOB) | {"name": "other"}, silos=TRIO)
        assert "other" in elsewhere.obstacles[0]

    async with federation_of(tmp_path, 5, TRIO).running() as federation:
        await federation.connected()
        await asyncio.to_thread(work)


def test_a_path_that_is_neither_a_folder_nor_a_credential(tmp_path):
    with pytest.raises(rescind.InputError, match="no coordinator's folder, and no personal"):
        rescind.Operator(tmp_path / "missing").status()
