"""The rule for every URL in the coordinator's settings: TLS, unless it is on loopback."""

from urllib.parse import urlsplit

from rescind_core.errors import InputError
from rescind_proto.address import Address


def require_secure(url: str, option: str) -> None:
    """Refuse the URL of this option without quoting it, as it may hold a secret."""
    try:
        parts = urlsplit(url)
        whole = parts.hostname and parts.port != 0 and url.isprintable() and " " not in url
        secure = whole and (parts.scheme == "https" or (parts.scheme == "http" and is_local(url)))
    except ValueError:
        secure = False
    if not secure:
        raise InputError(
            f"{option} is not an https:// address.",
            f"Begin {option} with https://. Only a loopback address may go without TLS.",
        )


def is_local(url: str) -> bool:
    return Address(urlsplit(url).hostname or "", 0).is_loopback
