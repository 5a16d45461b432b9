"""Plug-ins, pretrained weights, public data and probes, brought through the console."""

import html
import io
import re
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from rescind_coordinator.console.uploaded import Uploaded
from rescind_core.errors import InputError
from rescind_crypto.hashing import content_digest
from rescind_learning.data.public_inputs import read_inputs
from rescind_learning.job import pretrained
from rescind_learning.spec.data_spec import Data
from tests.support.command import JOB
from tests.support.console import console_of
from tests.support.data import TRIO
from tests.support.erasure import MLP
from tests.support.models import plugin
from tests.support.new_job import console_for_new_jobs, preview, submit, token_of
from tests.support.trained import trained

PLAIN = JOB.replace("  person", "  blanks: middle\n  person")
FROM_WEIGHTS = PLAIN.replace("{kind: logistic}", "{kind: logistic, pretrained: start.safetensors}")
WEIGHTS = safetensors.numpy.save(
    {"output.weight": np.ones((3, 2), np.float32), "output.bias": np.zeros(3, np.float32)}
)


async def upload(client, path, file, content, **form):
    form["csrf"] = client.csrf
    return await client.post(f"{path}/upload", data=form, files={"file": (file, content)})


def brought_in(answer):
    return html.unescape(re.search(r'name="brought" value="(.*?)"', answer.text)[1])


async def test_weights_are_one_users_until_their_job_is_submitted_or_refused(tmp_path):
    async with console_for_new_jobs(tmp_path) as (federation, browser):
        ada, bo = await browser("operator"), await browser("administrator")
        answer = await upload(ada, "/jobs/new/weights", "start.safetensors", WEIGHTS, job="# mine")
        assert "# mine</textarea>" in answer.text
        form = {"brought": brought_in(answer)}
        assert "does not have the pretrained" in (await preview(bo, FROM_WEIGHTS, **form)).text
        assert "does not use the weights" in (await preview(ada, PLAIN, **form)).text
        other = FROM_WEIGHTS.replace("start.safetensors", f"{{file: x, sha256: {'a' * 64}}}")
        assert "start.safetensors has the SHA-256" in (await preview(ada, other, **form)).text

        await upload(bo, "/jobs/new/weights", "start.safetensors", WEIGHTS)
        page = await submit(ada, FROM_WEIGHTS, **form)
        job = await federation.operator.job("colours")
        assert job.spec.model.pretrained.sha256 == content_digest(WEIGHTS)
        assert len(list(tmp_path.glob("coordinator/offered/*"))) == 1
        copy = await ada.read(f"/jobs/new?copy={page.removeprefix('/jobs/')}")
        text = html.unescape(re.search(r"(?s)<textarea.*?>(.*?)</text", copy)[1])
        await submit(ada, text.replace("name: colours", "name: again"), dataset="colours")

        await federation.operator.offer_weights(WEIGHTS)
        with pytest.raises(InputError, match="not enrolled"):
            await federation.operator.submit(job.spec.model_copy(update={"name": "x"}), "ab", "x")
        assert len(list(tmp_path.glob("coordinator/offered/*"))) == 1


async def test_a_job_file_never_makes_the_coordinator_read_its_own_paths(tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "library", None)  # Nothing here may get as far as the hub.
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "start.safetensors").write_bytes(WEIGHTS)
    on_text = re.sub(r"features: .*", "text: {column: note}", JOB)
    async with console_for_new_jobs(tmp_path) as (_, browser):
        client = await browser("operator")
        for name in (file, file.name):
            answer = await preview(client, FROM_WEIGHTS.replace(file.name, str(name)))
            assert "upload them under the job" in answer.text
        for name in (tmp_path, "./data", "~/data", "data/..", "a/b/c"):
            job = on_text.replace("logistic", f"pretrained, name: '{name}'")
            assert "reads no folder of its own" in (await preview(client, job)).text


async def test_only_an_administrator_installs_a_plug_in_and_then_an_operator_uses_it(tmp_path):
    code, model = plugin("nn.Linear(shape[0], outputs)")
    job = JOB.replace("{kind: logistic}", str(model))
    async with console_for_new_jobs(tmp_path) as (_, browser):
        operator, administrator = await browser("operator"), await browser("administrator")
        assert (await upload(operator, "/jobs/new/plugin", "ours.py", code)).status_code == 403
        assert "An administrator installs it" in (await preview(operator, job)).text
        refused = await upload(administrator, "/jobs/new/plugin", "ours.py", WEIGHTS)
        assert "not a Python file" in refused.text
        assert not any(tmp_path.glob("coordinator/plugins/*"))
        await upload(administrator, "/jobs/new/plugin", "ours.py", code)
        assert f"sha256: {content_digest(code)}}}" in await operator.read("/jobs/new")
        answer = await preview(operator, job)
        assert "--allow-plugin ours=FILE.py" in answer.text
        assert token_of(answer)


async def test_a_jobs_own_model_is_refused_and_its_rows_come_and_go(tmp_path):
    federation = await trained(tmp_path, silos=TRIO, model=MLP)
    async with federation.running(), console_of(federation) as browser:
        client, job = await browser("operator"), f"/jobs/{federation.job}"
        own = federation.coordinator.runner(federation.job).job
        weights = await own.checkpoints.load(own.row.model)
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr("weights.safetensors", weights)
        for content, words in ((weights, "of this federation"), (packed, "not a safetensors")):
            assert words in (await upload(client, "/jobs/new/weights", "w", content)).text
        assert not any(tmp_path.glob("coordinator/offered/*"))

        rows = b"u,v\n0.6,-0.4\n0.5,-0.5\n"
        await upload(client, f"{job}/public-data", "public.csv", rows)
        unlabelled = await upload(client, f"{job}/probes", "trigger.csv", rows)
        assert unlabelled.status_code == 400
        assert "--label" not in unlabelled.text
        await upload(client, f"{job}/probes", "trigger.csv", rows, label="green")
        await federation.finish()
        assert "trigger" in await client.read(f"{job}/results")
        seen = await (await browser("auditor")).read(f"{job}/files")
        assert (seen.count("2 rows"), seen.count("operator, "), seen.count("<form")) == (2, 2, 0)

        await client.send_form(f"{job}/public-data/remove", confirmed="yes")
        await client.send_form(f"{job}/probes/remove", name="trigger", confirmed="yes")
        assert (await client.read(f"{job}/files")).count("This job has none") == 2
        assert not [*tmp_path.glob("coordinator/public/*"), *tmp_path.glob("*/probes/*/*")]


TABLE = Data(label={"column": "y", "range": [0, 1]}, features={"u": {"range": [0, 1]}})
IMAGES = Data(label={"classes": [0, 1]}, image={"shape": [1, 2, 2]})


@pytest.mark.parametrize(
    ("data", "name", "content", "words"),
    [
        (TABLE, "site.YAML", b"file: rows.csv", "opens no site file"),
        (TABLE, "rows.sqlite", b"", "opens no site file"),
        (IMAGES, "manifest.csv", b"file\nimage.png", "not an .npz file"),
        (IMAGES, "images.npz", b"u\n1", "not a plain .npz file"),
        (TABLE, "my rows.csv", b"v\n1", "no header with"),
        (TABLE, "my rows.csv", b"u\n\xe9\xff", "UTF-8"),
        (TABLE, "my rows.xlsx", b"u\n1", "workbook"),
    ],
)
def test_an_error_names_the_users_file_and_advises_no_site_file(data, name, content, words):
    with pytest.raises(InputError, match=words) as raised:
        Uploaded(name, content).rows(data, lambda path: read_inputs(data, path))
    assert name in raised.value.cause
    assert f"{Path(tempfile.gettempdir())}/" not in str(raised.value)
    assert "site file" not in raised.value.remedy
