"""The console behind a real nginx, and single sign-on through a real provider."""

import json
import shutil
import subprocess
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from playwright.sync_api import expect

from rescind_coordinator.storage.state_dir import StateDir
from rescind_coordinator.storage.tables import UserRow
from rescind_proto.address import Address
from tests.support import nginx as servers
from tests.support.command import start
from tests.support.console import PASSWORD, Browser, empty_console
from tests.support.daemons import free_port
from tests.support.nginx import missing, nginx

ANN = "ann@hospital.invalid"


@asynccontextmanager
async def behind_nginx(folder):
    bind = Address("127.0.0.1", free_port())
    with nginx(folder / "nginx", bind.port) as url:
        async with empty_console(folder, False, bind=bind, url=url) as (_, browser):
            yield browser, bind


async def test_the_console_works_and_a_rebound_name_gets_nothing(tmp_path):
    async with behind_nginx(tmp_path) as (browser, bind):
        client = await browser()
        client.headers["Origin"] = browser.url
        sign_in = (await client.get("/silos")).headers["location"]
        assert (await client.sign_in("administrator", at=sign_in)).headers["location"] == "/silos"
        invitation = await client.send_form("/silos/invite", silo="bern", hours=1)
        assert invitation.json()["silo"] == "bern"

        rebound = await browser()  # nginx answers under any name, and hides it from the console.
        rebound.headers.update({"Host": "rebound.invalid", "Origin": "https://rebound.invalid"})
        refused = await rebound.sign_in("administrator")
        assert refused.status_code == 403
        assert "--console-url" in refused.text
        async with Browser(base_url=f"http://{bind}", trust_env=False) as past_the_proxy:
            for host, status in (
                (f"rebound.invalid:{bind.port}", 421),
                ("127.0.0.1.rebound.invalid", 421),
                (f"localhost:{bind.port}", 200),
                (f"[::1]:{bind.port}", 200),
            ):
                answer = await past_the_proxy.get("/sign-in", headers={"Host": host})
                assert answer.status_code == status, host


async def test_a_proxy_may_drop_the_port_of_the_name(tmp_path):
    bind = Address("127.0.0.1", free_port())
    async with (
        empty_console(tmp_path, bind=bind, url="https://console.invalid:8443"),
        Browser(base_url=f"http://{bind}", trust_env=False) as proxy,
    ):
        assert (await proxy.get("/sign-in", headers={"Host": "console.invalid"})).status_code == 200


async def test_forged_addresses_neither_free_guessing_nor_lock_a_user_out(tmp_path):
    async with behind_nginx(tmp_path) as (browser, _):
        user, stranger, answers = await browser("operator"), await browser(), []
        await stranger.take_token("/sign-in")
        for host in range(12):
            stranger.headers["X-Forwarded-For"] = f"192.0.2.{host}"  # nginx passes it on.
            answers.append(await stranger.send_form("/sign-in", name="operator", password="wrong"))
        assert [answer.status_code for answer in answers] == [401] * 10 + [429] * 2
        assert (await user.sign_in("operator")).status_code == 303
        assert (await (await browser()).sign_in("auditor")).status_code == 303


@contextmanager
def provider(callback):
    find = ["node", "--eval", "require.resolve('oidc-provider')"]
    if not shutil.which("node") or subprocess.run(find, capture_output=True).returncode:
        missing("oidc-provider")
    command = ["node", Path(servers.__file__).with_name("provider.mjs"), callback]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


@contextmanager
def coordinator(folder, **settings):
    """Run the real command with one user, ANN. Yield a list that then holds its log's messages."""
    with StateDir.open_or_create(folder) as state_dir:
        state_dir.store.save(UserRow(name=ANN, role="operator", password=None))
    settings |= {"dir": folder, "address": f"127.0.0.1:{free_port()}"}
    options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    with start("coordinator", "run", *options, no_proxy="localhost,127.0.0.1") as daemon:
        try:
            assert any("the console is at" in line for line in daemon.stderr)
            yield (log := [])
        finally:
            daemon.terminate()
        log += (json.loads(line)["message"] for line in daemon.stderr if line.startswith("{"))


def test_single_sign_on_and_a_large_file_in_chromium(page, tmp_path):
    page, port = page.context.browser.new_page(ignore_https_errors=True), free_port()
    (tmp_path / "secret").write_text("secret\n")
    with (
        nginx(tmp_path / "nginx", port) as url,
        provider(f"{url}/sign-in/callback") as issuer,
        coordinator(
            tmp_path / "coordinator",
            console=f"127.0.0.1:{port}",
            console_url=url,
            oidc_issuer=issuer,
            oidc_client_id="console",
            oidc_secret_file=tmp_path / "secret",
        ) as log,
    ):
        page.goto(link := f"{url}/jobs/new?page=2#main")
        page.get_by_role("link", name="Use single sign-on").click()
        page.get_by_role("link", name="Cancel").click()
        expect(page.get_by_role("alert")).to_contain_text("The sign-in was cancelled")
        page.get_by_role("link", name="Use single sign-on").click()
        page.locator("[name=login]").fill(ANN)
        page.locator("[name=password]").fill(PASSWORD)
        page.get_by_role("button", name="Sign-in").click()
        page.get_by_role("button", name="Continue").click()
        expect(page.get_by_role("link", name=ANN)).to_be_visible()
        assert page.url == link

        # nginx would refuse this file in one piece. Only its last byte is wrong.
        (file := tmp_path / "job.yaml").write_bytes(b"#" * 2_500_000 + b"\xff")
        page.get_by_label("Job file").set_input_files(file)
        page.get_by_role("button", name="Preview the plan").click()
        expect(page.get_by_text("job.yaml is not UTF-8 text")).to_be_visible()
    assert any("single sign-on failed" in line and "access_denied" in line for line in log)
