"""Writing a job in headless Chromium, with all that used to lose its text."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.coordinator.console.test_uploads import FROM_WEIGHTS, WEIGHTS
from tests.support.console import PASSWORD
from tests.support.new_job import console_for_new_jobs


@pytest.fixture
def console(tmp_path):
    """Give the console's address. Its loop has a thread of its own, as Playwright has this one."""
    address, done = Future(), Future()

    async def serve():
        async with console_for_new_jobs(tmp_path) as (_, browser):
            address.set_result(browser.url)
            await asyncio.wrap_future(done)

    with ThreadPoolExecutor(1) as thread:
        serving = thread.submit(asyncio.run, serve())
        try:
            yield address.result(60)
        finally:
            done.set_result(None)
            serving.result()


def test_a_draft_lasts_until_it_is_submitted_or_its_writer_signs_out(page, console):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    text = page.get_by_label("Or its text")

    def press(button):
        with page.expect_navigation():
            page.get_by_role("button", name=button, exact=True).click()

    def sign_in(name):
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        press("Sign in")

    def choose(label, name, content):
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        page.get_by_label(label).set_input_files(file)

    page.goto(f"{console}/jobs/new")
    sign_in("operator")
    choose("Job file", "job.yaml", (job := FROM_WEIGHTS.replace("colours", "mine")).encode())
    expect(text).to_have_value(job)
    page.get_by_label("Dataset").select_option("colours")
    choose("Safetensors file", "start.safetensors", WEIGHTS)
    press("Upload")
    press("Preview the plan")

    page.goto(f"{console}/jobs")
    page.go_back()
    expect(text).to_have_value(job)
    page.context.clear_cookies()  # As when the session has ended.
    text.fill(job := job.replace("rounds: 3", "rounds: 4"))
    press("Preview the plan")
    sign_in("operator")
    expect(text).to_have_value(job)
    press("Preview the plan")

    text.fill(job.replace("rounds: 4", "rounds: 5"))
    expect(page.get_by_text("You have changed the job")).to_be_visible()
    press("Submit for approval")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was submitted")
    press("Submit for approval")
    expect(page.get_by_role("heading", level=1)).to_contain_text("mine")
    page.goto(f"{console}/jobs/new")
    expect(text).to_have_value("")

    text.fill("# for the operator's eyes")
    page.context.clear_cookies()
    page.reload()
    sign_in("administrator")
    expect(text).to_have_value("")
    text.fill("# for the administrator's")
    press("Sign out")
    assert page.evaluate("sessionStorage.length") == 0
    assert errors == []
