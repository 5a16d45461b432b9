"""The console as an application, and the server that runs it in the coordinator's loop."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from rescind_coordinator.console import pages, signing_in
from rescind_coordinator.console.access import (
    LARGEST_FORM,
    LARGEST_UPLOAD,
    RefusedError,
    SignInFirstError,
    Site,
    site_of,
)
from rescind_coordinator.console.routes import ROUTERS
from rescind_coordinator.console.sessions import Sessions
from rescind_coordinator.console.settings import ConsoleSettings, Provider
from rescind_coordinator.daemon import Coordinator
from rescind_core.errors import InputError, RescindError
from rescind_proto.address import Address

_HEADERS = {
    "Content-Security-Policy": pages.POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
}

log = logging.getLogger(__name__)


def make_app(coordinator: Coordinator, origin: str, provider: Provider | None) -> FastAPI:
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        telemetry={
            "tracing": False,
            "metrics": False,
            "logs": False,
            "operation_spans": False,
            "auto_configure": False,
        },
    )
    app.state.site = Site(coordinator, origin, Sessions(coordinator.state_dir.store))
    for router in (signing_in.router(provider), *ROUTERS):
        app.include_router(router)
    for kind in (
        RescindError,
        SignInFirstError,
        HTTPException,
        RequestValidationError,
        ValidationError,
    ):
        app.add_exception_handler(kind, _explain)
    app.middleware("http")(_guard)
    return app


@asynccontextmanager
async def serving_console(
    coordinator: Coordinator, settings: ConsoleSettings
) -> AsyncIterator[str]:
    """Serve the console while the block lasts, and yield its URL."""
    with _listening(settings.bind) as listener:
        origin = settings.origin(listener.getsockname()[1])
        certificate, key = settings.tls or (None, None)
        config = uvicorn.Config(
            make_app(coordinator, origin, settings.provider),
            ssl_certfile=certificate,
            ssl_keyfile=key,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=bool(settings.url and settings.bind.is_loopback),
            limit_concurrency=200,
            timeout_graceful_shutdown=2,
        )
        try:
            config.load()
        except (ssl.SSLError, OSError) as error:
            raise InputError(
                f"The console's certificate or key cannot be used: {error}.",
                "Give --console-certificate and --console-key files in PEM, with the key "
                "unencrypted.",
            ) from None
        server = _Server(config)
        running = asyncio.create_task(server.serve([listener]))
        try:
            yield origin
        finally:
            server.should_exit = True
            await running


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The daemon handles signals, so uvicorn must not.


def _listening(bind: Address) -> socket.socket:
    try:
        return socket.create_server(
            bind, family=socket.AF_INET6 if ":" in bind.host else socket.AF_INET
        )
    except OSError as error:
        raise RescindError(
            f"The console cannot listen on {bind}: {error.strerror}.",
            "Give --console another port.",
        ) from None


async def _guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    site, length = site_of(request), request.headers.get("content-length", "")
    most = LARGEST_UPLOAD if request.url.path.endswith("/upload") else LARGEST_FORM
    if request.headers.get("host", "").lower() != urlsplit(site.origin).netloc:
        # Against DNS rebinding: another host name may be an attacker's, pointed at this address.
        response: Response = RedirectResponse(site.origin, 303)
    elif "transfer-encoding" in request.headers or int(length or 0) > most:
        too_large = RefusedError(
            413, f"The form is larger than {most >> 20:,} MiB.", "Send a smaller file."
        )
        response = await _explain(request, too_large)
    else:
        try:
            response = await answer(request)
        except Exception:
            log.exception("the console failed on %s", request.url.path)
            failed = RefusedError(500, "The console failed.", "The coordinator's log has more.")
            response = await _explain(request, failed)
    response.headers.update(_HEADERS)
    if site.is_secure:
        response.headers["Strict-Transport-Security"] = "max-age=31536000"
    return response


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, SignInFirstError):
        return RedirectResponse("/sign-in", 303)
    if isinstance(error, HTTPException) and error.status_code != 400:
        error = RefusedError(error.status_code, "There is no such page.", "Go to the overview.")
    elif not isinstance(error, RescindError):
        error = InputError(
            "A field of the form is not valid.",
            "Go back, reload the page, and fill in the form again.",
        )
    status = getattr(error, "status", 400 if isinstance(error, InputError) else 409)
    visit = getattr(request.state, "visit", None)
    return pages.render("error", status, visit=visit, notice=None, error=error)
