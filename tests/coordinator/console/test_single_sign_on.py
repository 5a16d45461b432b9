import base64
import hashlib
import json
import threading
import time
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import RSAKey

from rescind_coordinator.console.settings import Provider
from rescind_proto import pb
from tests.support.clock import HOUR
from tests.support.console import empty_console

KEY, OTHER_KEY = (RSAKey.generate_key(2048, {"kid": "1"}) for _ in range(2))
ADDRESS = "ann@hospital.invalid"
ANN = pb.User(name=ADDRESS, role="auditor", single_sign_on=True)


class OpenId(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server.issuer
        described = {f"{name}_endpoint": f"{issuer}/{name}" for name in ("authorization", "token")}
        described |= {
            "issuer": issuer,
            "jwks_uri": f"{issuer}/keys",
            "id_token_signing_alg_values_supported": ["RS256"],
        }
        described["userinfo_endpoint"] = f"{issuer}/user"
        documents = {"/keys": {"keys": [KEY.as_dict(private=False)]}, "/user": self.server.user}
        self._send(documents.get(self.path, described))

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        asked, now, changes = self.server.asked, int(time.time()), dict(self.server.changes)
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        assert proof.rstrip(b"=").decode() == asked["code_challenge"]
        assert (
            self.headers["Authorization"] == f"Basic {base64.b64encode(b'console:secret').decode()}"
        )
        claims = {
            "iss": self.server.issuer,
            "aud": "console",
            "sub": "7",
            "iat": now,
            "exp": now + 60,
        }
        claims |= {"nonce": asked["nonce"], "email": ADDRESS.upper(), "email_verified": True}
        key = changes.pop("key", KEY)
        answer = changes.pop("answer", None)
        claims = {name: value for name, value in (claims | changes).items() if value is not None}
        token = jwt.encode({"alg": "RS256", "kid": "1"}, claims, key)
        self._send(answer or {"access_token": "x", "token_type": "Bearer", "id_token": token})

    def _send(self, document):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


class Visitor:
    """Signs in at the provider above, which can be made to send a token with other claims."""

    def __init__(self, server, browser):
        self.server, self.browser = server, browser

    async def begin(self, page="/", **changes):
        client = await self.browser()
        sent = await client.get("/sign-in/provider", params={"next": page})
        self.server.asked = dict(parse_qsl(urlsplit(sent.headers["location"]).query))
        self.server.changes = changes
        return client

    async def come_back(self, client, **query):
        query = (query or {"code": "c"}) | {"state": self.server.asked["state"]}
        answer = await client.get("/sign-in/callback", params=query)
        assert ((await client.get("/")).status_code == 200) == (answer.status_code == 303)
        return answer

    async def sign_in(self, page="/", **changes):
        return await self.come_back(await self.begin(page, **changes))


@asynccontextmanager
async def with_a_provider(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), OpenId) as server:
        server.issuer, server.user = f"http://127.0.0.1:{server.server_port}", {}
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        settings = Provider(issuer=server.issuer, client_id="console", client_secret="secret")
        try:
            async with empty_console(folder, provider=settings) as (site, browser):
                await site.operator.set_user(ANN)
                yield site, Visitor(server, browser)
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


async def test_only_a_known_user_with_a_sound_token_gets_in(clock, tmp_path):
    async with with_a_provider(tmp_path) as (site, ann):
        assert "bob@bank.invalid is no user" in (await ann.sign_in(email="bob@bank.invalid")).text
        for changes in (
            {"key": OTHER_KEY},
            {"iss": "https://elsewhere.invalid"},
            {"aud": "another"},
            {"nonce": "replayed"},
            {"exp": 1},
            {"email": "administrator"},
        ):
            assert (await ann.sign_in(**changes)).status_code in (401, 403), changes
        assert "sso-" in (await ann.sign_in(email_verified=False)).text
        late = await ann.begin()
        clock.advance(HOUR)
        assert "has expired" in (await ann.come_back(late)).text
        client, another = await ann.begin(), await ann.browser()
        assert (await ann.come_back(another)).status_code == 401
        assert (await ann.come_back(client)).status_code == 303
        assert (await client.get("/users")).status_code == 403
        assert (await another.sign_in(ADDRESS, "")).status_code == 401
        assert (await site.operator.look()).activity[0].by == ADDRESS


async def test_an_address_from_the_userinfo_endpoint_must_be_the_same_subjects(tmp_path):
    async with with_a_provider(tmp_path) as (_, ann):
        for subject, status in (("8", 401), ("7", 303)):
            ann.server.user = {"sub": subject, "email": ADDRESS, "email_verified": True}
            assert (await ann.sign_in(email=None, email_verified=None)).status_code == status


async def test_the_session_of_a_removed_user_does_not_return_with_the_user(tmp_path):
    async with with_a_provider(tmp_path) as (site, ann):
        await ann.come_back(client := await ann.begin())
        await site.operator.remove_user(ADDRESS)
        await site.operator.set_user(ANN)
        assert (await client.get("/")).status_code == 303


async def test_a_link_survives_the_provider_unless_it_leads_elsewhere(tmp_path):
    async with with_a_provider(tmp_path) as (_, ann):
        for page, then in (("/erasures?page=2", "/erasures?page=2"), ("//elsewhere.invalid", "/")):
            assert (await ann.sign_in(page)).headers["location"] == then


async def test_the_log_has_the_providers_error_in_its_own_words(tmp_path, caplog):
    async with with_a_provider(tmp_path) as (_, ann):
        refusal = {"error": "invalid_scope", "error_description": "Call 555\nnow"}
        assert "555" not in (await ann.come_back(await ann.begin(), **refusal)).text
        await ann.sign_in(answer={"error": "invalid_client", "error_description": "wrong secret"})
        await ann.sign_in(answer={"access_token": "x", "token_type": "Bearer"})
    first, second, third = (one for one in caplog.messages if "single sign-on" in one)
    assert first.endswith("'invalid_scope': 'Call 555\\nnow'")
    assert second.endswith("invalid_client: wrong secret")
    assert third.endswith("there is none, so the client may lack the scope openid")
