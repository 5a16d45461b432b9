import asyncio
import html
import re

import pytest

from rescind_coordinator.storage.tables import CredentialRow, UserRow
from rescind_proto import pb
from tests.support.console import PASSWORD, empty_console, hidden_fields, quick_hash

NEW = "another long password"


@pytest.fixture(autouse=True)
def quick_hashes(monkeypatch):
    monkeypatch.setattr("rescind_coordinator.auth.users.hash_password", quick_hash)


async def roles(site):
    return {user.name: user.role for user in (await site.operator.look()).users}


async def lock_out(stranger, name):
    answers = [(await stranger.sign_in(name, "a wrong password")).status_code for _ in range(6)]
    assert answers[-1] == 429


async def test_adding_a_name_that_is_taken_changes_nothing(tmp_path):
    async with empty_console(tmp_path) as (site, browser):
        boss, store = await browser("administrator"), site.coordinator.state_dir.store
        before = store.rows(UserRow)
        answer = await boss.send_form("/users", name="Operator ", role="auditor", password=NEW)
        assert (answer.status_code, store.rows(UserRow)) == (400, before)
        assert "exists already" in answer.text


async def test_a_reset_keeps_the_role_and_a_new_role_keeps_the_password(tmp_path):
    async with empty_console(tmp_path) as (site, browser):
        boss, user = await browser("administrator"), await browser("operator")
        await boss.send_form("/users/reset", name="operator", password=NEW)
        assert (await roles(site))["operator"] == "operator"
        assert (await user.get("/")).status_code == 303
        await boss.send_form("/users/role", name="operator", role="administrator")
        assert (await user.sign_in("operator", NEW)).status_code == 303
        assert "Add a user" in await user.read("/users")
        for path in ("/users/reset", "/users/role"):
            for name in ("administrator", "nobody"):
                answer = await boss.send_form(path, name=name, role="auditor", password=NEW)
                assert answer.status_code == 400
        assert (await boss.send_form("/users/reset", name="operator")).status_code == 400
        assert (await boss.get("/users/change?name=nobody")).status_code == 404
        assert len(await roles(site)) == 3


async def test_a_removed_user_loses_their_credentials(tmp_path):
    async with empty_console(tmp_path) as (site, browser):
        boss, store = await browser("administrator"), site.coordinator.state_dir.store
        store.save(CredentialRow(certificate="0" * 64, user="operator", issued=0, expires=2e9))
        await boss.send_form("/users/remove", name="operator", confirmed="yes")
        assert store.rows(CredentialRow) == []


async def test_a_session_stays_ended_when_its_user_is_as_before(tmp_path):
    async with empty_console(tmp_path) as (site, browser):
        user = await browser("operator")
        for role in ("auditor", "operator"):
            await site.operator.set_user(pb.User(name="operator", role=role))
        assert (await user.get("/")).status_code == 303


async def test_a_reset_ends_a_lockout_also_from_the_shell(tmp_path):
    async with empty_console(tmp_path) as (site, browser):
        user = await browser()
        await lock_out(user, "operator")
        await site.operator.set_user(pb.User(name="operator", password=NEW))
        assert (await user.sign_in("operator", NEW)).status_code == 303


async def test_a_stranger_at_the_users_own_address_cannot_keep_them_out(tmp_path):
    async with empty_console(tmp_path) as (_, browser):
        boss, user, stranger = [await browser(n) for n in ("administrator", "operator", None)]
        await lock_out(stranger, "operator")
        await user.send_form("/account", current=PASSWORD, new=NEW, again=NEW)
        await lock_out(stranger, "operator")
        assert (await user.sign_in("operator", NEW)).status_code == 303

        async def link(name):
            page = await boss.read(f"/users/change?name={name}")
            return html.unescape(re.search(r"http://\S+/sign-in\?[^<\"]+", page)[0])

        for at, password, status in (
            ("/sign-in", NEW, 429),
            (await link("auditor"), NEW, 429),
            (await link("operator"), PASSWORD, 401),
            (await link("operator"), NEW, 303),
        ):
            assert (await stranger.sign_in("operator", password, at)).status_code == status


async def test_a_form_that_arrives_after_its_user_was_removed_does_nothing(tmp_path):
    async with empty_console(tmp_path) as (site, browser):
        client = await browser("administrator")
        token = hidden_fields(await client.read("/users"))["csrf"]
        body = f"csrf={token}&name=eve&role=administrator&single_sign_on=on".encode()

        async def slowly():
            yield body[:-9]
            await asyncio.sleep(0.2)
            await site.operator.remove_user("administrator")
            yield body[-9:]

        kind = "application/x-www-form-urlencoded"
        headers = {"content-type": kind, "content-length": str(len(body))}
        answer = await client.post("/users", content=slowly(), headers=headers)
        assert answer.headers["location"].startswith("/sign-in")
        assert "eve" not in await roles(site)
