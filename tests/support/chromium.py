"""A page in headless Chromium. Tests import the fixture by `conftest.py`."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


@pytest.fixture
def page():
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("Chromium is not installed")
    arguments = [*(f"--disable-{feature}" for feature in QUIET), "--no-first-run"]
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=arguments).new_page()
