"""A model's life in headless Chromium at a phone's width, with the silos in this process."""

import shutil
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

from rescind_coordinator.storage import backup
from rescind_coordinator.storage.state_dir import StateDir
from tests.support import risk_job
from tests.support.chromium import QUIET
from tests.support.console import PASSWORD, console_of
from tests.support.data import person_id, table_spec
from tests.support.postgresql import new_database
from tests.support.site import put_back

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUICK = {"privacy": {"epsilon": 2, "delta": 1e-5}, "erasure": {"rounds": 1}}
TOO_WIDE = """[document.documentElement, ...document.querySelectorAll(".card, .table")]
    .filter((one) => one.scrollWidth > one.clientWidth + 1).map((one) => one.innerText)"""


class Operator:
    """Someone at the console, who finds nothing on any page that scrolls sideways."""

    def __init__(self, page, federation):
        self.page, self.federation = page, federation

    async def open(self, path):
        await self.page.goto(path)
        for width in (1100, 375):
            await self.page.set_viewport_size({"width": width, "height": 700})
            assert await self.page.evaluate(TOO_WIDE) == []

    async def press(self, *buttons):
        for name in buttons:
            async with self.page.expect_navigation():
                await self.page.get_by_role("button", name=name).click()
            assert await self.page.evaluate(TOO_WIDE) == []

    async def let_the_silos_act(self, *silos):
        """Have the silos sign and work. The page then updates itself as it does by its timer."""
        await self.federation.accept_proposals(silos)
        await self.federation.finish()
        await self.page.evaluate("refresh()")

    async def sees(self, part, text):
        await expect(self.page.locator(part)).to_contain_text(text, timeout=60_000)


@asynccontextmanager
async def operator_of(federation):
    async with console_of(federation) as console, async_playwright() as playwright:
        arguments = [f"--disable-{feature}" for feature in QUIET]
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=arguments)
        page, complaints = await browser.new_page(base_url=console.url), []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        await page.goto("/")
        await page.get_by_label("Name").fill("operator")
        await page.get_by_label("Password").fill(PASSWORD)
        await (operator := Operator(page, federation)).press("Sign in")
        yield operator
        await browser.close()
        assert complaints == []


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
async def test_from_further_training_to_a_refreshed_successor_on_postgresql(tmp_path, postgresql):
    federation = risk_job.federation_of(tmp_path, 300, training={"rounds": 1})
    with StateDir.open_or_create(tmp_path / "coordinator") as state_dir:
        files = backup.snapshot(state_dir, by="test")()
    put_back(federation, files, new_database(postgresql))
    risk = {"data": risk_job.DATA, "evaluation": risk_job.EVALUATION} | QUICK
    async with federation.running(), operator_of(federation) as operator:
        await federation.train(table_spec(training={"rounds": 1, "spare_rounds": 2}, **risk))
        await operator.open(f"/jobs/{federation.job}/results")
        await operator.sees("main", "By sex")
        await train_further(operator)
        await restrict_and_lift(operator)
        await retract(operator)
        await seal(operator)
        await operator.open(f"/jobs/{federation.job}")
        await operator.press("Retire", "Retire the job")
        await operator.let_the_silos_act()
        await federation.train(table_spec(training={"rounds": 1}, refresh={"times": 2}, **risk))
        await refresh(operator)
        for path in ("/", "/jobs", "/models", "/silos", "/compliance"):
            await operator.open(path)


async def train_further(operator):
    await operator.open(f"/jobs/{operator.federation.job}")
    await operator.page.get_by_label("Total number of rounds").fill("3")
    await operator.press("Train further", "Train")
    await operator.sees("#progress", "In service")
    await operator.let_the_silos_act()
    await operator.sees("#progress", "3 rounds done")
    await operator.sees("#counts", "none of them is spare")


async def restrict_and_lift(operator):
    page = operator.page
    await operator.open("/erasures")
    await page.get_by_label("Class to restrict").select_option("yes")
    await operator.press("Propose to restrict the class", "Propose the restriction")
    await operator.sees("#notice", "to be signed")
    await operator.let_the_silos_act()
    await operator.sees("#queue", "Restrictions in force")
    assert await page.locator("#notice").count() == 0
    await page.get_by_role("link", name="Its check").click()
    await operator.sees("#restriction", "Check of the class")
    await operator.press("Lift", "Propose to lift it")
    await operator.let_the_silos_act()
    await operator.sees("#completed", "Lifted")


async def retract(operator):
    await operator.press("Propose to erase the class", "Propose the erasure")
    await operator.let_the_silos_act("bern")
    await operator.sees("#queue", "From chur, genf")
    await operator.press("Retract")
    await operator.sees("#queue", "No request is open")
    await operator.sees("#completed", "Retracted")


async def seal(operator):
    federation = operator.federation
    await federation.file(["chur"], "restrict_persons", [person_id("chur", n) for n in (1, 2)])
    await operator.let_the_silos_act()
    filing = federation.silos["chur"].requests("colours")
    await operator.press(f"Seal {filing.in_force()[-1].request}", "Propose the erasure")
    await operator.let_the_silos_act("chur")
    await operator.sees("#completed", "Became an erasure")
    assert filing.are_erased([person_id("chur", n) for n in (1, 2)]) == [False, True]


async def refresh(operator):
    await operator.open(f"/jobs/{operator.federation.job}")
    await operator.press("Refresh now", "Refresh")
    await operator.let_the_silos_act()
    await operator.sees("#past", "Skipped")
