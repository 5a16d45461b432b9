"""Signing in, by password or through OpenID Connect. Only these routes need no session."""

import asyncio
import logging
import secrets
from collections.abc import Mapping

from fastapi import APIRouter, Request
from starlette.responses import RedirectResponse, Response

from rescind_coordinator.auth import users
from rescind_coordinator.console import pages
from rescind_coordinator.console.access import AsAuditor, read_form, site_of
from rescind_coordinator.console.guesses import Network, network_of
from rescind_coordinator.console.oidc import PENDING_S, SingleSignOn
from rescind_coordinator.console.sessions import LONGEST_S
from rescind_coordinator.console.way_back import local_page
from rescind_coordinator.operations import Operations
from rescind_coordinator.storage.tables import UserRow
from rescind_core.errors import RescindError
from rescind_crypto.hashing import content_digest

_A_YEAR_S = 365 * 86400
_TOO_MANY = (
    "Too many attempts. Wait a few minutes, and try again.\nIf they were not yours, use a browser "
    "in which you have signed in before, or ask an administrator for your sign-in link."
)

log = logging.getLogger(__name__)


class _SignIn:
    def __init__(self, single_sign_on: SingleSignOn | None) -> None:
        self._sso = single_sign_on
        # A hash takes 64 MiB. Strangers queue by themselves, so they delay no known browser.
        self._hashing = {by_a_stranger: asyncio.Lock() for by_a_stranger in (True, False)}

    async def form(self, request: Request) -> Response:
        asked = request.query_params
        if "next" in asked and site_of(request).session_of(request):  # They used another tab.
            return RedirectResponse(local_page(asked["next"]), 303)
        return self._page(request, asked)

    async def by_password(self, request: Request) -> Response:
        site, network = site_of(request), _network(request)
        sent = await read_form(request, request.cookies.get(site.cookie("form")))
        form = {field: str(value)[:2000] for field, value in sent.items()}
        name, password = users.normal_name(form.get("name", "")[:300]), form.get("password", "")
        user, known = _user(request, name), f"known-{content_digest(ascii(name).encode())[:8]}"
        marks = [form.get("mark", ""), request.cookies.get(site.cookie(known), "")]
        attempt = site.guesses.at_sign_in(name, user, marks, network)
        if not attempt.is_admitted():
            return self._page(request, form, 429, _TOO_MANY)
        async with self._hashing[attempt.by_a_stranger]:
            hashed = user.password if user else None
            right = await asyncio.to_thread(users.is_password, password, hashed)
        if not (user and right):
            log.warning("a sign-in from %s failed", network or "behind the proxy")
            return self._page(request, form, 401, "The name or the password is wrong.")
        attempt.was_right()
        response = _admit(request, user, "by password", form.get("next", ""))
        site.set_cookie(response, known, site.guesses.mark(user), _A_YEAR_S)
        return response

    async def to_the_provider(self, request: Request) -> Response:
        asked = request.query_params
        if self._sso is None:
            return self._page(request, asked, 404, "Single sign-on is not available.")
        try:
            url, cookie = await self._sso.begin(local_page(asked.get("next", "")))
        except RescindError as error:
            return self._page(request, asked, 502, str(error))
        response = RedirectResponse(url, 303)
        site_of(request).set_cookie(response, "state", cookie, PENDING_S)
        return response

    async def from_the_provider(self, request: Request) -> Response:
        if self._sso is None:
            return self._page(request, {}, 404, "Single sign-on is not available.")
        site = site_of(request)
        pending = self._sso.pending(request.cookies.get(site.cookie("state"), ""))
        asked = {"next": pending.page if pending else "/"}
        try:
            names = await self._sso.finish(request.query_params, pending)
        except RescindError as error:
            return self._page(request, asked, 401, str(error))
        for user in (_user(request, name) for name in names):
            if user and user.password is None:
                response = _admit(request, user, "by single sign-on", asked["next"])
                site.set_cookie(response, "state", "", 0)
                return response
        problem = f"{names[0]} is no user of single sign-on here. Ask an administrator."
        return self._page(request, asked, 403, problem)

    def _page(
        self,
        request: Request,
        asked: Mapping[str, str],
        status: int = 200,
        problem: str | None = None,
    ) -> Response:
        """`asked` is what the page's address, or the last attempt, has to pass on."""
        site = site_of(request)
        token = request.cookies.get(site.cookie("form")) or secrets.token_urlsafe()
        response = pages.render(
            "sign_in",
            status,
            visit=None,
            notice=None,
            csrf=token,
            problem=problem,
            next=local_page(asked.get("next", "")),
            mark=asked.get("mark", ""),
            unsent="unsent" in asked,
            single_sign_on=self._sso is not None,
            nobody=not site.coordinator.state_dir.store.rows(UserRow),
        )
        # A page that was left open comes here when its session ends, and may wait for days.
        site.set_cookie(response, "form", token, _A_YEAR_S)
        return response


async def sign_out(visit: AsAuditor) -> Response:
    site = site_of(visit.request)
    site.sessions.end(visit.request.cookies[site.cookie("session")])
    visit.operations.note("sign-out")
    site.set_cookie(response := RedirectResponse("/sign-in", 303), "session", "", 0)
    return response


def router(single_sign_on: SingleSignOn | None) -> APIRouter:
    routes, sign_in = APIRouter(), _SignIn(single_sign_on)
    routes.get("/sign-in")(sign_in.form)
    routes.post("/sign-in")(sign_in.by_password)
    routes.get("/sign-in/provider")(sign_in.to_the_provider)
    routes.get("/sign-in/callback")(sign_in.from_the_provider)
    routes.post("/sign-out")(sign_out)
    return routes


def _admit(request: Request, user: UserRow, how: str, page: str) -> Response:
    site = site_of(request)
    Operations(site.coordinator, user.name, user.role).note("sign-in", how)
    response = RedirectResponse(local_page(page), 303)
    site.set_cookie(response, "session", site.sessions.begin(user), LONGEST_S)
    return response


def _user(request: Request, name: str) -> UserRow | None:
    store = site_of(request).coordinator.state_dir.store
    return next(iter(store.rows(UserRow, name=name)), None) if name.isprintable() else None


def _network(request: Request) -> Network | None:
    """Return where the browser is, unless all that shows is a proxy on this machine."""
    network = network_of(request.client.host if request.client else "")
    is_a_proxy = site_of(request).settings.url and network and network.network_address.is_loopback
    return None if is_a_proxy else network
