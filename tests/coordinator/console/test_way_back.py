import pytest

from rescind_coordinator.console.way_back import local_page
from tests.support.clock import HOUR
from tests.support.console import empty_console, hidden_fields


@pytest.mark.parametrize(
    "target",
    [
        "",
        "https://elsewhere.invalid/",
        "//elsewhere.invalid",
        "/\\elsewhere.invalid",
        "/\t/elsewhere.invalid",
        "/.//elsewhere.invalid",
        "javascript:alert(1)",
        "/jobs\n",
        "/sign-in?next=/sign-in",
        "/" + "x" * 2000,
    ],
)
def test_sign_in_leads_only_to_a_page_of_the_console(target):
    assert local_page(target) == "/"


async def test_a_link_survives_sign_in_and_a_wrong_password(tmp_path):
    async with empty_console(tmp_path) as (_, browser):
        client, link = await browser(), "/silos/intakes?silo=a%26b&page=2"
        sign_in = (await client.get(link)).headers["location"]
        mistyped = await client.sign_in("auditor", "a wrong password", sign_in)
        assert hidden_fields(mistyped.text)["next"] == link
        assert (await client.sign_in("auditor", at=sign_in)).headers["location"] == link
        assert (await client.get(sign_in)).headers["location"] == link  # In a second tab.
        misled = await (await browser()).sign_in("auditor", at="/sign-in?next=//elsewhere.invalid")
        assert misled.headers["location"] == "/"


async def test_a_form_from_an_ended_session_leads_back_to_its_page(clock, tmp_path):
    async with empty_console(tmp_path) as (_, browser):
        client = await browser("administrator")
        question = await client.send_form("/users/remove", name="auditor")
        for path, sent_from, fields, page in (
            ("/proposals", "/erasures?page=2", {}, "/erasures?page=2"),
            ("/jobs/new", "/jobs/new", {}, "/jobs/new"),
            ("/users/remove", "/users/remove", hidden_fields(question.text), "/users"),
            ("/jobs/0f/keep/old", None, {}, "/jobs/0f"),
        ):
            clock.advance(HOUR)
            headers = {"Referer": browser.url + sent_from} if sent_from else {}
            sign_in = (await client.post(path, data=fields, headers=headers)).headers["location"]
            assert "the form was not sent" in await client.read(sign_in)
            assert (await client.sign_in("administrator", at=sign_in)).headers["location"] == page
        assert "Change auditor" in await client.read("/users")
