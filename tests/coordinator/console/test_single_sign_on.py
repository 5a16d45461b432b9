import base64
import hashlib
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey

from rescind_coordinator.console.settings import Provider
from rescind_proto import pb
from tests.support.console import console_of
from tests.support.erasure import federation_of

KEY, OTHER_KEY = (RSAKey.generate_key(2048, {"kid": "1"}) for _ in range(2))
ADDRESS = "ann@hospital.invalid"


class OpenId(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server.issuer
        described = {f"{name}_endpoint": f"{issuer}/{name}" for name in ("authorization", "token")}
        described |= {
            "issuer": issuer,
            "jwks_uri": f"{issuer}/keys",
            "id_token_signing_alg_values_supported": ["RS256"],
        }
        self._send({"keys": [KEY.as_dict(private=False)]} if self.path == "/keys" else described)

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
        token = jwt.encode({"alg": "RS256", "kid": "1"}, claims | changes, key)
        self._send({"access_token": "x", "token_type": "Bearer", "id_token": token})

    def _send(self, document):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


@contextmanager
def provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), OpenId) as server:
        server.issuer = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


async def test_only_a_known_user_with_a_sound_token_gets_in(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    async def begin(**changes):
        client = await browser()
        location = (await client.get("/sign-in/provider")).headers["location"]
        server.asked, server.changes = dict(parse_qsl(urlsplit(location).query)), changes
        return client

    async def come_back(client):
        answer = await client.get(
            "/sign-in/callback", params={"code": "c", "state": server.asked["state"]}
        )
        assert ((await client.get("/")).status_code == 200) == (answer.status_code == 303)
        return answer

    with provider() as server:
        settings = Provider(issuer=server.issuer, client_id="console", client_secret="secret")
        async with (
            federation_of(tmp_path, 3).running() as federation,
            console_of(federation, provider=settings) as browser,
        ):
            assert f"{ADDRESS} is no user" in (await come_back(await begin())).text
            await federation.operator.set_user(
                pb.User(name=ADDRESS, role="auditor", single_sign_on=True)
            )
            for changes in (
                {"key": OTHER_KEY},
                {"iss": "https://elsewhere.invalid"},
                {"aud": "another"},
                {"nonce": "replayed"},
                {"exp": 1},
                {"email": "administrator"},
            ):
                assert (await come_back(await begin(**changes))).status_code in (401, 403), changes
            assert "sso-" in (await come_back(await begin(email_verified=False))).text
            client = await begin()
            assert (
                await come_back(await browser())
            ).status_code == 401  # Not the browser that began.
            assert (await come_back(client)).status_code == 303
            assert (await client.get("/users")).status_code == 403
            assert (await (await browser()).sign_in(ADDRESS, "")).status_code == 401
            assert (await federation.operator.look()).activity[0].by == ADDRESS
