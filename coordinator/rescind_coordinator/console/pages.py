"""Turning templates into pages. Jinja escapes every value, and a page loads nothing else."""

import base64
import hashlib
import re
from collections.abc import Sequence
from datetime import datetime
from importlib import resources

import jinja2
from markupsafe import Markup
from starlette.responses import HTMLResponse

from rescind_ledger import certificate_text, wording

# Both are inlined in each page, so that sign-in is the only route open to strangers.
_FILES = sorted(resources.files(__package__).joinpath("templates").iterdir(), key=str)
_STYLE, _SCRIPT = (
    "".join(file.read_text("utf-8") for file in _FILES if file.name.endswith(kind))
    for kind in (".css", ".js")
)


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


POLICY = (
    f"default-src 'none'; style-src {_allowed(_STYLE)}; script-src {_allowed(_SCRIPT)}; "
    "connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def _moment(time: datetime) -> str:
    return f"{time.day} {time:%b %Y, %H:%M} UTC"


def _day(time: datetime) -> str:
    return f"{time.day} {time:%b %Y}"


def _commands(text: str) -> Markup:
    """Set as code what a message has between backticks."""
    parts = enumerate(re.split(r"`([^`\n]+)`", text))
    return Markup().join(
        Markup("<code>{}</code>").format(one) if n % 2 else one for n, one in parts
    )


def _labelled(cells: Markup, headings: Sequence[str]) -> Markup:
    """Give each cell of a row its column's heading, which a narrow screen shows above it."""
    before, *each = cells.split(Markup("<td"))
    start = Markup('<td data-label="{}"')
    return before + Markup().join(
        start.format(heading) + cell for heading, cell in zip(headings, each, strict=False)
    )


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {"moment": _moment, "day": _day, "capitalised": wording.capitalised}
_TEMPLATES.filters |= {"commands": _commands, "labelled": _labelled}
_TEMPLATES.globals |= {"style": Markup(_STYLE), "script": Markup(_SCRIPT), "wording": wording}  # noqa: S704
_TEMPLATES.globals["certificate_text"] = certificate_text


def render(template: str, status: int = 200, **values: object) -> HTMLResponse:
    text = _TEMPLATES.get_template(f"{template}.html").render(values)
    return HTMLResponse(text.encode(errors="replace"), status)
