"""Signing in, by password or through OpenID Connect. Only these routes need no session."""

import asyncio
import logging
import secrets

from fastapi import APIRouter, Request
from starlette.responses import RedirectResponse, Response

from rescind_coordinator.auth import users
from rescind_coordinator.auth.rate_limit import RateLimit
from rescind_coordinator.console import pages
from rescind_coordinator.console.access import AsAuditor, read_form, site_of
from rescind_coordinator.console.oidc import PENDING_S, SingleSignOn
from rescind_coordinator.console.sessions import LONGEST_S
from rescind_coordinator.console.settings import Provider
from rescind_coordinator.operations import Operations
from rescind_coordinator.storage.tables import UserRow
from rescind_core.errors import RescindError

log = logging.getLogger(__name__)


class _SignIn:
    def __init__(self, provider: Provider | None) -> None:
        self._sso = SingleSignOn(provider) if provider else None
        self._by_address = RateLimit(burst=30, per_second=1 / 30)
        self._hashing = asyncio.Semaphore(2)  # Each takes 64 MiB.

    async def form(self, request: Request) -> Response:
        return self._page(request)

    async def by_password(self, request: Request) -> Response:
        site, address = site_of(request), _address(request)
        form = await read_form(request, request.cookies.get(site.cookie("form")))
        name, password = users.normal_name(str(form.get("name"))[:300]), str(form.get("password"))
        # An attempt counts before it is checked, so that many at once gain nothing.
        if not (self._by_address.admits(address) and site.guesses.admits(name)):
            return self._page(request, 429, "Too many attempts. Wait a few minutes, and try again.")
        user = _user(request, name)
        async with self._hashing:
            hashed = user.password if user else None
            right = await asyncio.to_thread(users.is_password, password[:2000], hashed)
        if not (user and right):
            log.warning("a sign-in from %s failed", address)
            return self._page(request, 401, "The name or the password is wrong.")
        self._by_address.refund(address)
        site.guesses.refund(name)
        return _admit(request, user, "by password")

    async def to_the_provider(self, request: Request) -> Response:
        site = site_of(request)
        if self._sso is None or not self._by_address.admits(_address(request)):
            return self._page(
                request, 429 if self._sso else 404, "Single sign-on is not available."
            )
        try:
            url, state = await self._sso.begin(f"{site.origin}/sign-in/callback")
        except RescindError as error:
            return self._page(request, 502, str(error))
        site.set_cookie(response := RedirectResponse(url, 303), "state", state, PENDING_S)
        return response

    async def from_the_provider(self, request: Request) -> Response:
        if self._sso is None:
            return self._page(request, 404, "Single sign-on is not available.")
        try:
            cookie = request.cookies.get(site_of(request).cookie("state"), "")
            names = await self._sso.finish(request.query_params, cookie)
        except RescindError as error:
            return self._page(request, 401, str(error))
        for user in (_user(request, name) for name in names):
            if user and user.password is None:
                self._by_address.refund(_address(request))
                return _admit(request, user, "by single sign-on")
        return self._page(request, 403, f"{names[0]} is no user here. Ask an administrator.")

    def _page(self, request: Request, status: int = 200, problem: str | None = None) -> Response:
        site = site_of(request)
        token = request.cookies.get(site.cookie("form")) or secrets.token_urlsafe()
        response = pages.render(
            "sign_in",
            status,
            visit=None,
            notice=None,
            csrf=token,
            problem=problem,
            single_sign_on=self._sso is not None,
            nobody=not site.coordinator.state_dir.store.rows(UserRow),
        )
        site.set_cookie(response, "form", token, LONGEST_S)
        return response


async def sign_out(visit: AsAuditor) -> Response:
    site = site_of(visit.request)
    site.sessions.end(visit.request.cookies[site.cookie("session")])
    visit.operations.note("sign-out")
    site.set_cookie(response := RedirectResponse("/sign-in", 303), "session", "", 0)
    return response


def router(provider: Provider | None) -> APIRouter:
    routes, sign_in = APIRouter(), _SignIn(provider)
    routes.get("/sign-in")(sign_in.form)
    routes.post("/sign-in")(sign_in.by_password)
    routes.get("/sign-in/provider")(sign_in.to_the_provider)
    routes.get("/sign-in/callback")(sign_in.from_the_provider)
    routes.post("/sign-out")(sign_out)
    return routes


def _admit(request: Request, user: UserRow, how: str) -> Response:
    site = site_of(request)
    Operations(site.coordinator, user.name, user.role).note("sign-in", how)
    response = RedirectResponse("/", 303)
    site.set_cookie(response, "session", site.sessions.begin(user), LONGEST_S)
    return response


def _user(request: Request, name: str) -> UserRow | None:
    store = site_of(request).coordinator.state_dir.store
    return next(iter(store.rows(UserRow, name=name)), None) if name.isprintable() else None


def _address(request: Request) -> str:
    return request.client.host if request.client else ""
