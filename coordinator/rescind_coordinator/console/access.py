"""Access control. Every route but sign-in takes a `Visit`, which checks session, role and form."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, Request
from starlette.datastructures import FormData
from starlette.responses import HTMLResponse, RedirectResponse, Response

from rescind_coordinator.auth.rate_limit import RateLimit
from rescind_coordinator.auth.users import UserRole, includes
from rescind_coordinator.console import pages
from rescind_coordinator.console.guesses import Guesses
from rescind_coordinator.console.sessions import Session, Sessions
from rescind_coordinator.console.settings import ConsoleSettings
from rescind_coordinator.daemon import Coordinator
from rescind_coordinator.operations import Operations
from rescind_coordinator.status.views import JobView, Status
from rescind_core import clock
from rescind_core.errors import InputError, RescindError

LARGEST_FORM, LARGEST_UPLOAD = 4 << 20, 1 << 30
"""The second is for a path that ends in /upload. Its body is read only after the role's check."""


class RefusedError(RescindError):
    """An error with the HTTP status of its page."""

    def __init__(self, status: int, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.status = status


class SignInFirstError(Exception):
    """The request has no valid session."""


@dataclass(frozen=True)
class Site:
    """What all requests to the console share."""

    coordinator: Coordinator
    settings: ConsoleSettings
    origin: str
    sessions: Sessions
    guesses: Guesses
    throttle: RateLimit = field(default_factory=lambda: RateLimit(burst=200, per_second=20))

    @property
    def is_secure(self) -> bool:
        return self.origin.startswith("https:")

    def cookie(self, purpose: str) -> str:
        """Return a cookie's name. It has the port, or two consoles on a host would share it."""
        port = self.origin.rpartition(":")[2]
        return f"{'__Host-' * self.is_secure}rescind-{purpose}{f'-{port}' * port.isdigit()}"

    def session_of(self, request: Request) -> Session | None:
        return self.sessions.find(request.cookies.get(self.cookie("session"), ""))

    def set_cookie(self, response: Response, purpose: str, value: str, seconds: int) -> None:
        response.set_cookie(
            self.cookie(purpose),
            value,
            seconds,
            secure=self.is_secure,
            httponly=True,
            samesite="lax",
        )


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def largest_body(request: Request) -> int:
    return LARGEST_UPLOAD if request.url.path.endswith("/upload") else LARGEST_FORM


async def read_form(request: Request, token: str | None) -> FormData:
    """Return the form, unless its origin or its CSRF token shows that another site sent it."""
    if request.headers.get("origin") not in (None, origin := site_of(request).origin):
        raise RefusedError(
            403,
            f"This form came from another site than {origin}.",
            "Open the console there. If it is behind a proxy, start the coordinator with "
            "--console-url and the address that browsers open.",
        )
    form = await request.form(max_files=1, max_fields=200, max_part_size=LARGEST_FORM)
    given = form.get("csrf")
    if not (token and isinstance(given, str) and is_same(given, token)):
        raise RefusedError(
            403,
            "This form has expired, or came from another site.",
            "Go back, reload the page, and send the form again.",
        )
    return form


def is_same(first: str, second: str) -> bool:
    return secrets.compare_digest(first.encode(errors="replace"), second.encode(errors="replace"))


@dataclass(frozen=True)
class Visit:
    """One request of a signed-in user."""

    request: Request
    session: Session
    form: FormData
    operations: Operations

    def may(self, role: UserRole) -> bool:
        return includes(self.session.user.role, role)

    def text(self, name: str) -> str:
        return value if isinstance(value := self.form.get(name), str) else ""

    def number(self, name: str) -> int:
        if (
            not (text := self.text(name).strip()).isdecimal()
            or not 0 < len(text) < 10
            or not int(text)
        ):
            raise InputError(
                f"The field {name!r} needs a whole number above 0.", "Write it in digits."
            )
        return int(text)

    async def job(self, digest: str) -> JobView:
        return job_in(await self.operations.look(), digest)

    def page(self, template: str, status: int = 200, **values: object) -> HTMLResponse:
        notice = None
        if not _is_a_poll(self.request):
            notice, self.session.notice = self.session.notice, None
        return pages.render(template, status, visit=self, notice=notice, **values)

    def done(self, notice: str, then: str) -> Response:
        """Redirect to `then`, and show the notice there."""
        self.session.notice = notice
        return RedirectResponse(then, 303)

    def ask_first(
        self, question: str, warning: str, button: str, back: str, *, about: str = ""
    ) -> Response | None:
        """Return a confirmation page, or None if this request is the confirmation.

        If `about` has changed since the user was asked, they are asked again.
        """
        if self.text("confirmed") and self.text("asked_about") == about:
            return None
        own, sent = {"asked_about": about, "asked_on": back}, self.form.multi_items()
        fields = [(n, v) for n, v in sent if n not in ("csrf", *own) and isinstance(v, str)]
        fields += own.items()
        return self.page(
            "confirm", question=question, warning=warning, button=button, back=back, fields=fields
        )


def job_in(federation: Status, digest: str) -> JobView:
    for job in federation.jobs:
        if job.digest == digest:
            return job
    raise RefusedError(404, "There is no such job.", "Choose one from the list of jobs.")


def attachment(name: str, data: bytes) -> Response:
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    return Response(data, 200, {"Content-Disposition": disposition}, "application/octet-stream")


def _is_a_poll(request: Request) -> bool:
    return "x-poll" in request.headers


def _needing(role: UserRole) -> Callable[[Request], Awaitable[Visit]]:
    async def visit(request: Request) -> Visit:
        site = site_of(request)
        if (session := site.session_of(request)) is None:
            raise SignInFirstError
        operations = Operations(site.coordinator, session.user.name, session.user.role)
        request.state.visit = Visit(request, session, FormData(), operations)  # For error pages.
        if not site.throttle.admits(session.user.name):
            raise RefusedError(429, "There are too many requests.", "Wait a few seconds.")
        operations.require(role)
        if not _is_a_poll(request):  # A page that is left open does not keep its session alive.
            session.active = clock.time()
        if request.method == "GET":
            return Visit(request, session, FormData(), operations)
        form = await read_form(request, session.csrf)
        if site.session_of(request) is not session:  # A form can take any time to arrive.
            raise SignInFirstError
        form = session.pieces.completing(form, largest_body(request))
        return Visit(request, session, form, operations)

    return visit


AsAuditor = Annotated[Visit, Depends(_needing("auditor"))]
AsOperator = Annotated[Visit, Depends(_needing("operator"))]
AsAdministrator = Annotated[Visit, Depends(_needing("administrator"))]
