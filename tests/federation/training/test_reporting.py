"""What the operator is told of further training, early ends and submissions is what happened."""

import asyncio
import re

import pytest

from rescind.simulation.warnings import warnings_for
from rescind.targets import Orders
from rescind_core.errors import InputError, RescindError
from rescind_learning.bundle.files import CARD
from rescind_learning.spec.loader import parse_job
from tests.support.command import JOB, rescind
from tests.support.console import console_of
from tests.support.data import SILOS, person_id, table_spec, write_tables
from tests.support.federation import Federation, fail_at

QUICK = {"privacy": "none", "training": {"rounds": 2, "local_steps": 1}, "erasure": {"rounds": 1}}


def federation_of(folder, spec=None):
    return Federation(folder, spec or table_spec(**QUICK), write_tables(folder, SILOS[:3], 60))


async def operator(federation, *arguments):
    folder = federation.folder / "coordinator"
    return await asyncio.to_thread(rescind, "operator", *arguments, "--dir", folder)


async def card(federation):
    return (await federation.operator.download_model(federation.job))[CARD].decode()


async def test_a_figure_stands_only_beside_the_weights_that_it_measured(tmp_path):
    async def shown():
        view = await federation.view()
        assert ("Accuracy:" in await card(federation)) == bool(view.quality)
        return [one.label for one in view.quality]

    async with federation_of(tmp_path).running() as federation:
        await federation.train()
        assert await shown() == ["Trained"]
        await federation.file(SILOS[:3], "restrict_class", federation.spec.data, "green")
        await federation.finish()
        assert await shown() == []
        await federation.file(SILOS[:3], "lift_class", federation.spec.data, "green")
        await federation.finish()
        assert await shown() == ["Trained"]
        await federation.operator.train_further(federation.job, 3)
        await federation.finish()
        assert await shown() == []
        await federation.file_class("green")
        await federation.finish()
        assert await shown() == ["Erasure 1"]
        view = await federation.view()
        assert view.quality[0].model == view.versions[-1].model
        assert f"Accuracy: {view.quality[0].figure.value:.4g} " in await card(federation)


async def test_further_training_waits_says_why_serves_erasures_and_goes_on(tmp_path):
    spec = table_spec(training={"rounds": 2, "spare_rounds": 2, "local_steps": 1})
    async with federation_of(tmp_path, spec).running(absence=0.05) as federation:
        await federation.connected()
        await federation.train()
        (file := tmp_path / "data" / "genf.csv").rename(away := tmp_path / "away.csv")
        await federation.operator.train_further(federation.job, 4)
        with pytest.raises(RescindError, match="genf cannot read its data file"):
            await federation.finish()
        for stale in (1, 3):
            with pytest.raises(InputError, match="4 rounds already"):
                await federation.operator.train_further(federation.job, stale)

        await federation.file_person("bern", person_id("bern", 1))
        await federation.until(lambda now: now.jobs[0].requests and now.jobs[0].state == "stalled")
        assert (await federation.view()).requests[0].state == "sealed"
        assert any(tmp_path.glob("silos/bern/receipts/*.json"))

        await federation.stop_agent("genf")
        await federation.operator.steer(federation.job, "resume")
        assert "waits for genf" in (await federation.view("waiting")).why
        away.rename(file)
        federation.start_agent("genf")
        await federation.finish()
        view = await federation.view()
    assert (view.state, view.rounds, view.ended_early) == ("in service", 4, None)


@pytest.mark.parametrize("erasure", [{}, {"method": "sisa", "shards": 2, "slices": 1}])
async def test_a_job_that_ends_early_says_so_and_why(tmp_path, monkeypatch, erasure):
    spec = table_spec(training={"rounds": 2, "local_steps": 1}, erasure=erasure)
    fail_at(monkeypatch, "confirm", SILOS[:1])  # All have paid for that attempt.
    async with federation_of(tmp_path, spec).running() as federation:
        await federation.train()
        job = federation.coordinator.runner(federation.job).job.approved
        async with console_of(federation) as browser:
            page = await (await browser("auditor")).read(f"/jobs/{federation.job}")
        told = [
            page,
            (await operator(federation, "follow", "colours")).stdout,
            (await operator(federation, "status", "colours")).stdout,
            " ".join(warnings_for(job, await federation.audit(), Orders())),
            text := await card(federation),
        ]
    rounds = "3 of 4" if erasure else "1 of 2"
    for said in told:
        assert re.search(f"ended early, after {rounds} rounds.*bern.* has spent its budget", said)
    assert "The unit of privacy is one person" in text
    assert "at most 98.3% of the time" in text


async def test_further_training_ends_only_when_too_few_silos_could_ever_answer(tmp_path):
    async with federation_of(tmp_path).running() as federation:
        await federation.train()
        federation.silos["genf"].leave(federation.job, "withdrawn")
        await federation.operator.train_further(federation.job, 4)
        await federation.finish()
        view = await federation.view()
    assert view.state == "in service"
    assert re.search("after 2 of 4 rounds.*genf has withdrawn", view.ended_early)


@pytest.mark.parametrize("end", ["has run", "is cancelled"])
async def test_submitting_a_file_again_says_that_nothing_was_submitted(tmp_path, end):
    (path := tmp_path / "job.yaml").write_text(text := JOB.replace("3}", "1, local_steps: 1}"))
    async with federation_of(tmp_path, parse_job(text)).running() as federation:
        assert "Submitted colours" in (await operator(federation, "submit", path)).stdout
        again = await operator(federation, "submit", path)
        assert (again.exit_code, "and is awaiting approval" in again.stdout) == (0, True)
        await (
            federation.train()
            if end == "has run"
            else federation.operator.steer("colours", "cancel")
        )
        result = await operator(federation, "submit", path)
        async with console_of(federation) as browser:
            user, form = await browser("operator"), {"job": text, "silo": SILOS[:3], "persons": 60}
            preview = (await user.send_form("/jobs/new", **form)).text
            shown = re.search(r'name="submit" value="(.*?)"', preview)[1]
            answer = await user.send_form("/jobs/new", **form, submit=shown)
    assert (result.exit_code, answer.status_code) == (2, 400)
    for said in (result.stderr, answer.text):
        assert re.search(f"Nothing was submitted.*{end}", said)
