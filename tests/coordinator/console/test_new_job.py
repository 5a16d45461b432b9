import html
import re

import pytest

from rescind_learning.spec.loader import parse_job
from tests.support.command import JOB
from tests.support.data import TRIO
from tests.support.new_job import console_for_new_jobs, preview, submit, token_of


async def test_only_the_job_that_was_previewed_is_submitted(tmp_path):
    async with console_for_new_jobs(tmp_path) as (federation, browser):
        client = await browser("operator")
        wrong = await preview(client, JOB.replace("rounds: 3", "rounds: many"))
        assert "Line 7, training.rounds" in wrong.text
        saved = ("job.yaml", JOB.replace("\n", "\r\n").encode("utf-8-sig"))
        form = {"csrf": client.csrf, "persons": 500}
        shown = token_of(await client.post("/jobs/new", data=form, files={"file": saved}))
        edited = await preview(client, JOB.replace("4,", "8,"), submit=shown)
        assert "Nothing was submitted, because the job has changed" in edited.text
        assert "ε = 8" in edited.text
        assert (await federation.operator.look()).jobs == []
        once, twice = [await preview(client, JOB, submit=shown) for _ in range(2)]
        (job,) = (await federation.operator.look()).jobs
        assert once.headers["location"] == twice.headers["location"] == f"/jobs/{job.digest}"
    assert (job.submitted_by, job.bound.epsilon, job.state) == ("operator", 4, "awaiting approval")


async def test_the_preview_refuses_what_cannot_run_and_warns_of_what_would_wait(tmp_path):
    async with console_for_new_jobs(tmp_path) as (federation, browser):
        client = await browser("operator")
        assert "colours · at 3 of 3 silos · ε up to 9, 100% left" in await client.read("/jobs/new")
        await submit(client, JOB)
        other = JOB.replace("colours", "other")
        for text, dataset, words in (
            (JOB, "", "Line 1, Another job is named 'colours'"),
            (JOB.replace("4,", "3,"), "", "Line 1, Another job is named 'colours'"),
            (other, "", "At bern, chur and genf, no dataset 'other' is registered"),
            (other.replace("4,", "10,"), "colours", "Lower privacy.epsilon to 9,"),
            (other + "governance:\n silos:\n  berne: {}", "colours", "Line 11, governance.silos"),
        ):
            answer = await preview(client, text, dataset=dataset)
            assert answer.status_code == 400
            assert words in html.unescape(answer.text)
            assert 'name="submit"' not in answer.text
        (waiting,) = (await federation.operator.look()).jobs
        successor = await preview(client, other, replaces=waiting.digest)
        assert "has no model in service to be replaced" in successor.text

        pair = {"dataset": "colours", "silo": TRIO[:2]}
        warned = await preview(client, other, **pair)
        assert "the policy does not allow sums of two silos" in warned.text
        assert (await preview(client, other, submit=token_of(warned), **pair)).status_code == 303
        # A command may still submit before the silos have registered the data.
        await federation.operator.submit(parse_job(JOB.replace("colours", "early")), TRIO, "later")


@pytest.mark.parametrize("link", ["copy", "replaces"])
async def test_a_copy_has_the_jobs_file_dataset_and_roster(tmp_path, link):
    async with console_for_new_jobs(tmp_path) as (federation, browser):
        client, spec = await browser("operator"), parse_job(JOB.replace("colours", "</textarea>"))
        await federation.operator.submit(spec, TRIO[1:], "colours")
        (job,) = (await federation.operator.look()).jobs
        page = await client.read(f"/jobs/new?{link}={job.digest}")
        assert (await client.get(f"/jobs/new?{link}=nothing")).status_code == 404
    assert parse_job(html.unescape(re.search(r"(?s)<textarea.*?>(.*?)</text", page)[1])) == spec
    assert re.findall(r'value="(\w+)" (?:checked|selected)', page) == ["colours", *TRIO[1:]]
