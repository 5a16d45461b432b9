"""What the operator is told of further training, early ends and submissions is what happened."""

import asyncio
import re
from dataclasses import replace

import pytest

from rescind.simulation.warnings import warnings_for
from rescind.targets import Orders
from rescind_coordinator.erasure import comparison
from rescind_core.errors import InputError, RescindError
from rescind_learning.bundle.files import CARD
from rescind_learning.spec.loader import parse_job
from rescind_ledger import wording
from rescind_report.contents import contents
from tests.support.command import JOB, rescind
from tests.support.console import console_of
from tests.support.data import SILOS, person_id, table_spec, write_tables
from tests.support.erasure import refreshing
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
        text = await card(federation)
        assert ("Accuracy:" in text or "| accuracy |" in text) == bool(view.quality)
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


async def test_submitting_a_file_again_says_that_nothing_was_submitted(tmp_path):
    (path := tmp_path / "job.yaml").write_text(text := JOB.replace("3}", "1, local_steps: 1}"))
    async with federation_of(tmp_path, parse_job(text)).running() as federation:
        assert "Submitted colours" in (await operator(federation, "submit", path)).stdout
        await federation.operator.steer("colours", "cancel")  # That frees its name.
        assert "Submitted colours" in (await operator(federation, "submit", path)).stdout
        again = await operator(federation, "submit", path)
        assert (again.exit_code, "and is awaiting approval" in again.stdout) == (0, True)
        await federation.train()
        result = await operator(federation, "submit", path)
        async with console_of(federation) as browser:
            user, form = await browser("operator"), {"job": text, "silo": SILOS[:3], "persons": 60}
            answer = await user.send_form("/jobs/new", **form)
    assert (result.exit_code, answer.status_code) == (2, 400)
    assert re.search("Nothing was submitted.*has run", result.stderr)
    assert "Another job is named" in answer.text and 'name="submit"' not in answer.text


async def test_the_card_and_the_report_follow_refreshes_and_members(tmp_path, monkeypatch):
    federation = refreshing(tmp_path, times=4, training={"rounds": 1, "local_steps": 1})
    async with federation.running():
        await federation.train()
        await federation.file_class("blue")
        await federation.finish()
        federation.enrol("zug", write_tables(tmp_path, ["zug"])["zug"])
        await federation.operator.amend(federation.job, ["zug"])
        await federation.approve_amendment(SILOS)
        repaired = await card(federation)
        with monkeypatch.context() as patch:
            patch.setattr(comparison, "how_worse", lambda *_, **__: "It is worse.")
            await federation.refresh()
            assert await card(federation) == repaired  # It says nothing of the candidate.
            await federation.operator.choose_model(federation.job, "old")
            await federation.finish()
        await federation.refresh()
        refreshed, view = await card(federation), await federation.view()
        for _ in range(2):
            await federation.refresh()
        await federation.operator.steer(federation.job, "retire")
        await federation.finish()
        audit = await federation.audit()
    assert re.search("by bern, chur, genf\\.\n.*the first training", repaired)
    assert "by FUSED: approximate, and due to be exact by" in repaired
    assert re.search("by bern, chur, genf, zug\\.\n.*from refresh 2", refreshed)
    assert "by refresh 2: exact." in refreshed
    assert [one.label for one in view.quality] == ["Refresh 2"]

    blocks = list(contents(audit.evidence, audit.time))
    tables = {
        b["rows"][0][0]: b["rows"][1:] for b in blocks if b["kind"] != "facts" and b.get("rows")
    }
    declined, served, skipped = tables["Refresh"]
    assert "Declined" in declined[3]
    assert declined[4] == ""
    assert re.fullmatch("It is worse. On .*, operator chose the old model.", declined[5])
    assert served[3].endswith("(4 silos)")
    assert wording.figure(view.quality[0].figure) in served[4]
    assert skipped[3] == "Skipped, 2 times"
    assert re.search("Joined on .* In 2 of 3 rounds of all trainings", tables["Party"][-1][3])
    assert [row[0] for row in tables["Intakes"]] == ["0", "1"]  # Those of zug, the last silo.
    ((_, _, _, guarantee, _, _, note),) = tables["Certificate"]
    assert guarantee == "exact"
    assert re.search(r"refresh 2.*output: closed.*approximate \(FUSED\).*after unlearning", note)
    findings = {row[0]: row[1:] for row in tables["What"]}
    assert findings["Refresh did not replace the model"][0].startswith("declined")
    assert findings["Model destroyed"][0] == "the job was retired"
    assert findings["Model destroyed"][-1] == "Have their copies deleted: operator."
    assert "Nothing is open" in str(blocks)
    facts = {
        row[0]: row[1] for block in blocks if block["kind"] == "facts" for row in block["rows"]
    }
    assert facts["Amendment"].startswith("zug joined on")
    assert "by operator" in facts["Retired"]
    own = replace(audit.evidence, log=None, ledgers={"zug": audit.evidence.ledgers["zug"]})
    assert "zug joined on" in str(list(contents(own, audit.time)))
