"""Single sign-on by OpenID Connect's code flow with PKCE. Roles stay with the console."""

import logging
from collections.abc import Mapping
from typing import Any

from authlib.integrations.starlette_client import OAuth

from rescind_coordinator.auth import users
from rescind_coordinator.console.access import is_same
from rescind_coordinator.console.settings import Provider
from rescind_core import clock
from rescind_core.errors import RescindError

PENDING_S = 600

log = logging.getLogger(__name__)


class SingleSignOn:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._pending: dict[str, tuple[float, dict[str, Any]]] = {}
        self._client: Any = OAuth().register(
            "provider",
            client_id=provider.client_id,
            client_secret=provider.client_secret,
            server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "timeout": 10},
        )

    async def begin(self, callback: str) -> tuple[str, str]:
        """Return where to send the browser, and the state that it must come back with."""
        try:
            begun = await self._client.create_authorization_url(callback)
        except Exception as error:  # Authlib and its HTTP client have no common base.
            raise _failed(error) from None
        now = clock.monotonic()
        self._pending = {state: one for state, one in self._pending.items() if one[0] > now}
        self._pending[begun["state"]] = now + PENDING_S, begun | {"callback": callback}
        return begun["url"], begun["state"]

    async def finish(self, answer: Mapping[str, str], state: str) -> list[str]:
        """Return the names that the user may have here: a verified address, and their subject."""
        ends, begun = self._pending.pop(state, (0, {}))
        if ends < clock.monotonic() or not is_same(answer.get("state", ""), state):
            raise RescindError(
                "This sign-in has expired, or began elsewhere.",
                "Choose “Use single sign-on” again.",
            )
        try:
            token = await self._client.fetch_access_token(
                begun["callback"], code=answer["code"], code_verifier=begun["code_verifier"]
            )
            issuers = [self._provider.issuer.rstrip("/") + end for end in ("", "/")]
            wanted = {
                "iss": {"essential": True, "values": issuers},
                "aud": {"essential": True, "value": self._provider.client_id},
            }
            claims = await self._client.parse_id_token(token, begun["nonce"], claims_options=wanted)
        except Exception as error:
            raise _failed(error) from None
        email = claims.get("email") if claims.get("email_verified") is True else None
        email = email if "@" in str(email) else None  # Without "@" it could be "sso-...".
        return [
            *([users.normal_name(str(email))] if email else []),
            users.of_a_subject(claims["sub"]),
        ]


def _failed(error: Exception) -> RescindError:
    log.warning("single sign-on failed: %s: %s", type(error).__name__, error)
    return RescindError(
        "The provider did not confirm who you are.", "The coordinator's log has more."
    )
