import re
import ssl

import pytest

from rescind_coordinator.auth.ca import Role
from rescind_coordinator.console.settings import ConsoleSettings
from rescind_coordinator.storage.tables import UserRow
from rescind_core.errors import InputError
from rescind_proto import pb
from rescind_proto.address import Address
from tests.support.console import PASSWORD, console_of
from tests.support.erasure import federation_of


async def test_a_form_needs_its_token_and_the_consoles_own_origin(tmp_path):
    async with (
        federation_of(tmp_path, 3).running() as federation,
        console_of(federation) as browser,
    ):
        client, other = await browser("administrator"), await browser("auditor")
        form = {"silo": "bern", "confirmed": "yes"}
        for fields, headers in (
            ({}, {}),
            ({"csrf": other.csrf}, {}),
            ({"csrf": client.csrf}, {"Origin": "https://elsewhere.invalid"}),
        ):
            answer = await client.post("/silos/revoke", data=form | fields, headers=headers)
            assert answer.status_code == 403
        login = {"name": "auditor", "password": PASSWORD}
        assert (await (await browser()).post("/sign-in", data=login)).status_code == 403
        renamed = await client.get("/silos", headers={"Host": "elsewhere.invalid"})
        assert (renamed.status_code, renamed.text) == (303, "")
        assert (await client.send_form("/jobs/new", job="x" * (5 << 20))).status_code == 413
        assert "Revoked" not in await client.read("/silos")
        assert "Revoke bern?" in (await client.send_form("/silos/revoke", silo="bern")).text
        assert "Revoked" not in await client.read("/silos")
        await client.send_form("/silos/revoke", **form)
        assert "Revoked" in await client.read("/silos")
        assert (await federation.operator.look()).activity[0].by == "administrator"


async def test_guessing_is_limited_and_tells_no_user_from_a_stranger(tmp_path):
    async with (
        federation_of(tmp_path, 3).running() as federation,
        console_of(federation) as browser,
    ):
        client = await browser()
        stranger = await client.sign_in("nobody", "a wrong password")
        answers = [await client.sign_in("operator", "a wrong password") for _ in range(5)]
        assert {(a.status_code, a.text) for a in answers} == {(401, stranger.text)}
        assert (await client.sign_in("Operator ")).status_code == 429
        assert (await client.sign_in("auditor")).status_code == 303


async def test_a_session_ends(clock, tmp_path, monkeypatch):
    async with (
        federation_of(tmp_path, 3).running() as federation,
        console_of(federation) as browser,
    ):
        idle, demoted, leaving = [
            await browser(role) for role in ("auditor", "operator", "auditor")
        ]
        cookies = dict(leaving.cookies)
        await leaving.send_form("/sign-out")
        leaving.cookies.update(cookies)
        await federation.operator.set_user(pb.User(name="operator", role="auditor"))
        assert [(await one.get("/")).status_code for one in (idle, demoted, leaving)] == [
            200,
            303,
            303,
        ]
        for minutes, status in ((20, 200), (11, 303)):  # A page that polls does not count as use.
            clock.advance(60 * minutes)
            assert (await idle.get("/", headers={"X-Poll": "1"})).status_code == status


async def test_users_and_passwords(tmp_path):
    async with (
        federation_of(tmp_path, 3).running() as federation,
        console_of(federation) as browser,
    ):
        boss, new = await browser("administrator"), "another long password"
        assert (
            "12 to"
            in (await boss.send_form("/users", name="ann", role="auditor", password="short")).text
        )
        assert "yourself" in (await boss.send_form("/users/remove", name="administrator")).text
        assert (
            "colon"
            in (
                await boss.send_form("/users", name="shell:root", role="auditor", password=new)
            ).text
        )
        await boss.send_form("/users", name="Ann", role="auditor", password=PASSWORD)
        ann = await browser("ann")
        assert (await ann.send_form("/account", current=new, new=new, again=new)).status_code == 400
        await ann.send_form("/account", current=PASSWORD, new=new, again=new)
        assert [(await ann.sign_in("ann", one)).status_code for one in (PASSWORD, new)] == [
            401,
            303,
        ]
        (stored,) = federation.coordinator.state_dir.store.rows(UserRow, name="ann")
        await boss.send_form("/users/remove", name="ann", confirmed="yes")
        assert (await ann.get("/")).status_code == 303
    assert stored.password.startswith("$argon2id$")
    assert not any(new.encode() in data for data in federation.files().values())


async def test_beyond_loopback_it_needs_tls_and_then_sets_a_secure_cookie(tmp_path):
    with pytest.raises(InputError, match="without TLS"):
        ConsoleSettings(bind=Address("0.0.0.0", 8443))  # noqa: S104
    async with federation_of(tmp_path, 3).running() as federation:
        authority = federation.coordinator.state_dir.authority
        server = authority.credentials(Role.SERVER, "console", addresses=[Address("127.0.0.1", 0)])
        (certificate := tmp_path / "console.pem").write_bytes(server.certificate + server.key)
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trust.load_verify_locations(cadata=authority.certificate.decode())
        async with console_of(federation, trust, tls=(certificate, certificate)) as browser:
            cookie = (await (await browser()).sign_in("auditor")).headers["set-cookie"]
    assert re.match("__Host-.*HttpOnly; Max-Age=28800; Path=/; SameSite=lax; Secure", cookie)
