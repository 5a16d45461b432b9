"""A job's life in the console: an amendment, refreshes, its erasures, a successor, and its end."""

import html
import re

from rescind.simulation import console as simulated
from rescind_coordinator.console.routes import erasures
from rescind_coordinator.erasure import comparison
from tests.support.command import JOB
from tests.support.console import console_of
from tests.support.data import SILOS, person_id, write_tables
from tests.support.erasure import refreshing


async def test_from_an_amendment_to_retirement(tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "how_worse", lambda *_, **__: "It is worse.")
    monkeypatch.setattr(erasures, "_PAGE", 2)
    federation = refreshing(tmp_path, persons=60, training={"rounds": 1, "local_steps": 1})
    async with federation.running(), console_of(federation) as browser:
        await federation.train()
        client, job = await browser("operator"), f"/jobs/{federation.job}"
        persons = [person_id("bern", number) for number in range(3)]
        await federation.file(["bern"], "erase_persons", persons)
        await federation.finish()
        assert (await client.read("/erasures?only=waiting")).count("Due to be exact by") == 2
        assert (await client.read("/erasures?page=9")).count("Due to be exact by") == 1

        await add_a_member(federation, client, job)
        await refresh_and_choose(federation, client, job)
        assert "at worst over 2 intakes" in await client.read("/silos")
        assert (await client.read("/silos/intakes?silo=bern")).count("<tr>") == 3

        assert "No request matches" in await client.read("/erasures?only=waiting")
        path = re.search(r'"(/erasures/\w+/\w+)"', await client.read("/erasures"))[1]
        assert "which this one supersedes" in await client.read(path)
        assert '"guarantee": "exact"' in (await client.get(f"{path}/certificate")).text

        await succeed_and_retire(federation, client, job)


async def add_a_member(federation, client, job):
    federation.enrol("zug", write_tables(federation.folder, ["zug"], 60)["zug"])
    assert 'name="silo" value="zug"' in await client.read(job)
    assert (await client.send_form(f"{job}/amendment")).status_code == 400
    await client.send_form(f"{job}/amendment", silo="zug", threshold=4)
    first = (await federation.view()).amendment
    assert first.digest in await client.read(job)
    await client.send_form(f"{job}/amendment/retract", number=first.number)
    assert (await federation.view()).amendment is None
    await client.send_form(f"{job}/amendment", silo="zug", threshold="")
    stale = await client.send_form(f"{job}/amendment/retract", number=first.number)
    assert stale.status_code == 400
    for silo in federation.silos.values():
        await simulated._answer(silo, federation.address, set())
    assert "in force from the next refresh" in await client.read(job)


async def refresh_and_choose(federation, client, job):
    assert "3 trainings" in (await client.send_form(f"{job}/refresh")).text
    assert (await federation.view()).refresh.cause != "operator"
    await client.send_form(f"{job}/refresh", confirmed="yes")
    await federation.view("awaiting choice")
    assert "Keep the old model" in await client.read(job)
    assert "<strong>1</strong> Models in service" in await client.read("/")
    assert "It is worse." in (await client.send_form(f"{job}/keep/new", refresh=1)).text
    stale = await client.send_form(f"{job}/keep/old", refresh=2, confirmed="yes")
    assert (stale.status_code, (await federation.view()).state) == (400, "awaiting choice")
    await client.send_form(f"{job}/keep/new", refresh=1, confirmed="yes")
    await federation.finish()
    assert "refresh 1, on about" in await client.read(job)


async def succeed_and_retire(federation, client, job):
    async def submit(**form):
        preview = (await client.send_form("/jobs/new", persons=500, **form)).text
        shown = re.search(r'name="submit" value="(\w+)"', preview)[1]
        answer = await client.send_form("/jobs/new", persons=500, submit=shown, **form)
        assert answer.status_code == 303
        return html.unescape(preview), (await federation.operator.look()).jobs[0]

    text = JOB.replace("colours", "next") + "\nrefresh: {times: 4}"
    preview, successor = await submit(job=text, replaces=federation.job)
    price = re.search(r"([\d.]+) times the noise: ([\d.]+) in each .* has ([\d.]+)", preview)
    factor, each, single = map(float, price.groups())
    assert 1 < factor == round(each / single, 1)
    assert "colours is retired, and its model destroyed" in preview
    assert (successor.replaces, successor.dataset) == (federation.job, "colours")
    assert tuple(successor.approvals) == SILOS

    assert "Retire colours?" in (await client.send_form(f"{job}/retire")).text
    assert (await federation.view()).state == "in service"
    await client.send_form(f"{job}/retire", confirmed="yes")
    assert "You have retired colours" in await client.read(job)
    _, namesake = await submit(job=JOB)
    page = await client.read("/jobs")
    assert all(f"colours ({digest[:8]})" in page for digest in (federation.job, namesake.digest))
