import html
import re
from datetime import timedelta

from rescind_coordinator.status import alerts
from tests.support.console import console_of
from tests.support.data import SILOS, TRIO, person_id, table_spec
from tests.support.erasure import federation_of

PAGES = ("/", "/silos", "/jobs", "/jobs/new", "/models", "/erasures", "/compliance", "/users")
MARKUP = "<img src=x onerror=\"alert('1')\">"


async def test_users_text_stays_text_and_no_page_knows_a_person(tmp_path):
    classes = {MARKUP: ["red"], "green": ["green"], "blue": ["blue"]}
    changes = {"name": MARKUP, "data": {"label": {"column": "colour", "classes": classes}}}
    async with (
        federation_of(tmp_path, 30, TRIO, **changes).running() as federation,
        console_of(federation) as browser,
    ):
        await federation.train()
        await federation.file_person("bern", person_id("bern", 1))
        await federation.file(["chur"], "restrict_person", person_id("chur", 1))
        await federation.file_class(MARKUP)
        await federation.finish()
        client = await browser("administrator")
        await client.send_form("/users", name=MARKUP, role="auditor", single_sign_on="on")
        job, certificates = federation.job, await federation.certificates()
        paths = [
            *PAGES,
            f"/jobs/{job}",
            *(f"/erasures/{job}/{one.request}" for one in certificates),
        ]
        pages = [await client.read(path) for path in paths]
        pages.append(
            (await client.send_form("/jobs/new", job=f"</textarea>{MARKUP}: [", persons=9)).text
        )
        pages.append((await client.send_form("/silos/revoke", silo=MARKUP)).text)
    assert not any("<img" in page or "PERSON-" in page for page in pages)
    assert all(MARKUP in html.unescape(page) for page in pages)
    typed = {name for page in pages for name in re.findall(r'<input name="(\w+)"', page)}
    assert typed == {
        "silo",
        "hours",
        "file",
        "persons",
        "request",
        "since",
        "until",
        "name",
        "password",
    }


async def test_the_overview_names_what_needs_attention(tmp_path, monkeypatch):
    async with (
        federation_of(tmp_path, 30).running(absence=0.1) as federation,
        console_of(federation) as browser,
    ):
        client = await browser("auditor")
        assert "No job has been submitted" in await client.read("/")
        await federation.train()
        await federation.stop_agent("zug")
        await federation.file_class("red", ["bern"])
        await federation.operator.submit(table_spec(name="second"), SILOS, "colours")
        await federation.until(lambda status: status.silos[-1].state == "offline")
        assert "Urgent" not in await client.read("/")
        for name in ("_NEAR_A_DEADLINE", "_NEAR_EXPIRY"):
            monkeypatch.setattr(alerts, name, timedelta(days=32))
        page = html.unescape(await client.read("/"))
    for words in (
        "zug is offline since",
        "second: bern, chur, genf, zug must approve it",
        "bern has 0% of the budget of colours left",
        "The erasure of the class 'red' is due by",
        "The certificate of chur expires on",
    ):
        assert words in page
    assert page.count("Urgent") == 5


async def test_proposals_restrict_lift_and_seal_once_the_silos_sign(tmp_path):
    async def propose(action, subject, **more):
        fields = {"job": federation.job, "action": action, "subject": subject, "confirmed": "yes"}
        return await client.send_form("/proposals", **fields | more)

    async def signed():
        await federation.accept_proposals()
        await federation.finish()
        return sorted((r.restricts, r.scope, r.state) for r in (await federation.view()).requests)

    federation = federation_of(tmp_path, 60, erasure={"rounds": 1, "runs": 8})
    async with federation.running(), console_of(federation) as browser:
        await federation.train()
        client, first = await browser("operator"), (await federation.model()).weights
        await propose("erase", "silo:zug")
        await client.send_form(
            f"/proposals/{(await federation.view()).proposals[0].number}/retract"
        )
        assert await signed() == []
        await propose("restrict", "class:red")
        assert "proposed already" in (await propose("restrict", "class:red")).text
        assert await signed() == [(True, "class", "in force")]
        await propose("lift", "class:red")
        assert await signed() == [(True, "class", "ended")]
        assert ((await federation.model()).weights == first).all()

        refused = await propose("erase", f"person:{person_id('bern', 1)}")
        assert (refused.status_code, "PERSON" in refused.text) == (400, False)
        assert "does not fit" in (await propose("erase", "class:red", method="subtract")).text
        await federation.file(["bern"], "restrict_person", person_id("bern", 1))
        await federation.finish()
        await propose(
            "erase", re.search(r'value="(person:\w+)"', await client.read("/erasures"))[1]
        )
        assert (False, "person", "sealed") in await signed()
        assert federation.silos["bern"].requests("colours").is_erased(person_id("bern", 1))
        assert (await federation.view()).versions[0].state == "withdrawn"
