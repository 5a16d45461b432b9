"""The real console on loopback, and a client that fills in its forms."""

import html
import os
import re
from contextlib import asynccontextmanager

import httpx2
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from rescind_coordinator.console.app import serving_console
from rescind_coordinator.console.settings import ConsoleSettings
from rescind_coordinator.storage.tables import UserRow
from rescind_proto.address import Address
from tests.support.site import Site

PASSWORD = "correct horse battery"
ROLES = ("auditor", "operator", "administrator")


def quick_hash(password):
    """Return a hash that takes no time to check, as it states its own cost."""
    argon2 = Argon2id(salt=os.urandom(16), length=32, iterations=1, lanes=1, memory_cost=8)
    return argon2.derive_phc_encoded(password.encode())


def hidden_fields(page):
    found = re.findall(r'<input type="hidden" name="(.*?)" value="(.*?)"', page)
    return {name: html.unescape(value) for name, value in found}


class Browser(httpx2.AsyncClient):
    csrf = ""

    async def send_form(self, path, **fields):
        return await self.post(path, data={"csrf": self.csrf} | fields)

    async def sign_in(self, name, password=PASSWORD, at="/sign-in"):
        fields = hidden_fields((await self.get(at)).text)
        answer = await self.send_form("/sign-in", name=name, password=password, **fields)
        if answer.status_code == 303:
            await self.take_token("/account")
        return answer

    async def take_token(self, path):
        self.csrf = re.search(r'name="csrf" value="(.*?)"', (await self.get(path)).text)[1]

    async def read(self, path):
        answer = await self.get(path)
        assert answer.status_code == 200, answer.text
        return answer.text.partition("<main")[2].partition("</main>")[0]


@asynccontextmanager
async def console_of(federation, verify=True, **settings):
    """Give a function that opens a browser, as nobody or as the user who is named for a role."""
    store = federation.coordinator.state_dir.store
    store.save(*(UserRow(name=role, role=role, password=quick_hash(PASSWORD)) for role in ROLES))
    settings = ConsoleSettings(**{"bind": Address("127.0.0.1", 0)} | settings)
    async with serving_console(federation.coordinator, settings) as url:
        opened = []

        async def browser(name=None):
            opened.append(Browser(base_url=url, trust_env=False, verify=verify, timeout=60))
            if name:
                assert (await opened[-1].sign_in(name)).status_code == 303
            return opened[-1]

        browser.url = url
        try:
            yield browser
        finally:
            for one in opened:
                await one.aclose()


@asynccontextmanager
async def empty_console(folder, verify=True, **settings):
    """Give a federation that no silo has joined yet, and its `console_of`."""
    async with Site(folder).running() as site, console_of(site, verify, **settings) as browser:
        yield site, browser
