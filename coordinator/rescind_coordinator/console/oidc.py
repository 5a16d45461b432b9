"""Single sign-on by OpenID Connect's code flow with PKCE. Roles stay with the console."""

import json
import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from authlib.integrations.starlette_client import OAuth
from cryptography.fernet import Fernet, InvalidToken

from rescind_coordinator.auth import users
from rescind_coordinator.console.access import is_same
from rescind_coordinator.console.settings import Provider
from rescind_core import clock
from rescind_core.errors import RescindError

PENDING_S = 600

log = logging.getLogger(__name__)


class Pending(NamedTuple):
    """A sign-in that has begun. Its browser keeps it, so strangers can fill no table here."""

    state: str
    nonce: str
    verifier: str
    page: str
    """Where the user wants to go."""


class SingleSignOn:
    def __init__(self, provider: Provider, callback: str) -> None:
        self._provider, self._callback = provider, callback
        self._cipher = Fernet(Fernet.generate_key())
        self._client: Any = OAuth().register(
            "provider",
            client_id=provider.client_id,
            client_secret=provider.client_secret,
            server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "timeout": 10},
        )

    async def begin(self, page: str) -> tuple[str, str]:
        """Return where to send the browser, and the cookie that it must come back with."""
        try:
            begun = await self._client.create_authorization_url(self._callback)
        except Exception as error:  # Authlib and its HTTP client have no common base.
            raise _failed("its configuration cannot be read from --oidc-issuer", error) from None
        pending = Pending(begun["state"], begun["nonce"], begun["code_verifier"], page)
        cookie = self._cipher.encrypt_at_time(json.dumps(pending).encode(), int(clock.time()))
        return begun["url"], cookie.decode()

    def pending(self, cookie: str) -> Pending | None:
        try:
            plain = self._cipher.decrypt_at_time(cookie.encode(), PENDING_S, int(clock.time()))
        except InvalidToken:
            return None
        return Pending(*json.loads(plain))

    async def finish(self, answer: Mapping[str, str], pending: Pending | None) -> list[str]:
        """Return the names that the user may have here: a verified address, and their subject."""
        if pending is None or not is_same(answer.get("state", ""), pending.state):
            raise RescindError(
                "This sign-in has expired, or began elsewhere.",
                "Choose “Use single sign-on” again.",
            )
        if "code" not in answer:
            raise _refused(answer.get("error", "no code"), answer.get("error_description", ""))
        claims = await self._claims(answer["code"], pending)
        email = claims.get("email") if claims.get("email_verified") is True else None
        email = email if "@" in str(email) else None  # Without "@" it could be "sso-...".
        return [
            *([users.normal_name(str(email))] if email else []),
            users.of_a_subject(claims["sub"]),
        ]

    async def _claims(self, code: str, pending: Pending) -> Mapping[str, Any]:
        try:
            token = await self._client.fetch_access_token(
                self._callback, code=code, code_verifier=pending.verifier
            )
        except Exception as error:
            raise _failed("it gave no token for this client id and secret", error) from None
        issuers = [self._provider.issuer.rstrip("/") + end for end in ("", "/")]
        wanted = {
            "iss": {"essential": True, "values": issuers},
            "aud": {"essential": True, "value": self._provider.client_id},
        }
        try:
            claims: Mapping[str, Any] | None = await self._client.parse_id_token(
                token, pending.nonce, claims_options=wanted
            )
            if claims is None:
                raise ValueError("there is none, so the client may lack the scope openid")
        except Exception as error:
            raise _failed("its ID token cannot be accepted", error) from None
        if "email_verified" in claims or "userinfo_endpoint" not in self._client.server_metadata:
            return claims
        # OpenID Connect Core, section 5.4, puts the address here, and not in the ID token.
        try:
            # With the ID token's claims under this key, Authlib requires the same subject.
            more: Mapping[str, Any] = await self._client.userinfo(
                token=token | {"userinfo": claims}
            )
        except Exception as error:
            raise _failed("its UserInfo endpoint did not describe the user", error) from None
        return more


def _refused(code: str, description: str) -> RescindError:
    log.warning("single sign-on failed: the provider answered %.80r: %.300r", code, description)
    if code == "access_denied":
        return RescindError(
            "The sign-in was cancelled, or the provider does not let you use this console.",
            "Try again, or ask whoever manages the provider.",
        )
    return RescindError("The provider refused the sign-in.", "The coordinator's log says why.")


def _failed(what: str, error: Exception) -> RescindError:
    why = str(error) or type(error).__name__
    log.warning("single sign-on failed at the provider: %s: %.300s", what, why)
    return RescindError(
        "The provider did not confirm who you are.", "The coordinator's log says why."
    )
