import re

from rescind_ledger.accounting.rdp import bound_for
from tests.support.command import JOB
from tests.support.console import console_of
from tests.support.data import SILOS, table_spec, write_tables
from tests.support.federation import Federation


async def test_only_the_job_that_was_previewed_is_submitted(tmp_path):
    federation = Federation(
        tmp_path, table_spec(), write_tables(tmp_path, persons=3), bound_for(epsilon=9, delta=1e-5)
    )
    async with federation.running(), console_of(federation) as browser:
        client, form = await browser("operator"), {"silo": list(SILOS), "persons": 500}
        wrong = await client.send_form(
            "/jobs/new", job=JOB.replace("rounds: 3", "rounds: many"), **form
        )
        assert "Line 7, training.rounds" in wrong.text
        saved = ("job.yaml", JOB.replace("\n", "\r\n").encode("utf-8-sig"))
        preview = await client.post(
            "/jobs/new", data=form | {"csrf": client.csrf}, files={"file": saved}
        )
        shown = re.search(r'name="submit" value="(\w+)"', preview.text)[1]
        edited = await client.send_form(
            "/jobs/new", job=JOB.replace("4,", "8,"), submit=shown, **form
        )
        assert "ε = 8" in edited.text
        assert (await federation.operator.look()).jobs == []
        assert (
            await client.send_form("/jobs/new", job=JOB, submit=shown, **form)
        ).status_code == 303
        (job,) = (await federation.operator.look()).jobs
    assert (job.submitted_by, job.bound.epsilon, job.state) == ("operator", 4, "awaiting approval")
