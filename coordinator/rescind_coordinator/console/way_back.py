"""Leading a user through sign-in, and back to the page that they came from."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from urllib.parse import urlencode

from fastapi import APIRouter, Request
from starlette.routing import Route

# Browsers read "//host" and "/\host" as another site, and skip tabs and line ends in between.
_LOCAL = re.compile(r"/(?!/|\.|sign-in)[!-\[\]-~]{0,1000}")
_LARGEST_CONFIRMATION = 1 << 14


def local_page(target: str) -> str:
    """Return the target if it is an address within the console, and else that of the overview."""
    return target if _LOCAL.fullmatch(target) else "/"


def page_of(request: Request) -> str:
    path, query = request.scope["raw_path"], request.scope["query_string"]
    return local_page((path + b"?" + query if query else path).decode("latin-1"))


async def sign_in_first(request: Request, origin: str, routers: Iterable[APIRouter]) -> str:
    """Return the address of the sign-in page, for a request that came without a session."""
    if request.method == "GET":
        page = page_of(request)
        return "/sign-in" + f"?{urlencode({'next': page})}" * (page != "/")
    if request.url.path == "/sign-out":
        return "/sign-in"
    page = _nearest_page(await _sent_from(request, origin), routers)
    return f"/sign-in?{urlencode({'next': page, 'unsent': 'yes'})}"


async def _sent_from(request: Request, origin: str) -> str:
    """Return the page of a form. A confirmation has no address of its own, and names its page."""
    is_small = int(request.headers.get("content-length", 0)) < _LARGEST_CONFIRMATION
    is_read = is_small and not request.url.path.endswith("/upload")
    named = (await request.form()).get("asked_on") if is_read else None
    referrer = request.headers.get("referer", "").removeprefix(origin)
    return local_page(str(named or referrer or request.url.path))


def _nearest_page(target: str, routers: Iterable[APIRouter]) -> str:
    """Return the target, or if that only takes forms, the page above it."""
    pages = [
        route.path_regex
        for router in routers
        for route in router.routes
        if isinstance(route, Route) and "GET" in (route.methods or ())
    ]
    above = map(str, PurePosixPath(target.partition("?")[0]).parents)
    shown = (one for one in (target, *above) if any(p.match(one.partition("?")[0]) for p in pages))
    return next(shown, "/")
