"""What a webhook is sent, and how it is signed."""

import html
from collections.abc import Iterable

from cryptography.hazmat.primitives import hashes, hmac

from rescind_coordinator.status.views import Alert
from rescind_core.schema import Document

_MOST_LINES, _LONGEST_LINE = 10, 350  # Chat systems refuse or cut a text of over 4,000 characters.


class Message(Document):
    id: str
    """The same for each try of one message."""
    text: str
    """The change in words, in the field that the incoming webhooks of chat systems show."""
    coordinator: str
    console: str | None
    appeared: list[Alert]
    ended: list[Alert]


def text_of(appeared: list[Alert], ended: list[Alert], address: str, console: str | None) -> str:
    lines = [f"{'Urgent' if one.urgent else 'Notice'}: {one.text}" for one in appeared]
    lines += (f"Ended: {one.text}" for one in ended)
    shown = [_inert(line) for line in lines[:_MOST_LINES]]
    if more := len(lines) - len(shown):
        shown.append(f"And {more:,} more.")
    return "\n".join([f"Rescind at {address}", *shown, *filter(None, [console])])


def signature_headers(secret: bytes, body: bytes, time: float) -> dict[str, str]:
    """Sign the time with the body, so that the receiver can refuse an old call that is replayed."""
    mac = hmac.HMAC(secret, hashes.SHA256())
    mac.update(b"%d.%s" % (time, body))
    return {"Rescind-Timestamp": str(int(time)), "Rescind-Signature": mac.finalize().hex()}


def urgent_first(alerts: Iterable[Alert]) -> list[Alert]:
    return sorted(alerts, key=lambda alert: (not alert.urgent, alert.text))


def _inert(line: str) -> str:
    """Keep a name that a user chose from becoming a mention or a disguised link in a chat."""
    line = " ".join(line.split())
    line = line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 1]}…"
    return html.escape(line, quote=False).replace("@", "@\u200b").replace("](", "]\u200b(")
