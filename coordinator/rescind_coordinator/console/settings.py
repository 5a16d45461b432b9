"""Where the console listens, and how its users sign in."""

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from rescind_coordinator.auth.urls import require_secure
from rescind_core.errors import InputError
from rescind_proto.address import Address


@dataclass(frozen=True, kw_only=True)
class Provider:
    """An OpenID Connect provider, and the console's registration with it."""

    issuer: str
    client_id: str
    client_secret: str = field(repr=False)

    def __post_init__(self) -> None:
        require_secure(self.issuer, "--oidc-issuer")


@dataclass(frozen=True, kw_only=True)
class ConsoleSettings:
    bind: Address
    url: str | None = None
    """What browsers open, if that is not `bind`."""
    tls: tuple[Path, Path] | None = None
    """The certificate and its key."""
    provider: Provider | None = None

    def __post_init__(self) -> None:
        if not (self.bind.is_loopback or self.tls):
            raise InputError(
                f"The console would listen on {self.bind} without TLS.",
                "Give --console-certificate and --console-key, or keep it on 127.0.0.1.",
            )
        if self.bind.is_wildcard and not self.url:
            raise InputError(
                "The console listens on every address, so it does not know its own name.",
                "Give --console-url https://NAME:PORT.",
            )
        if self.url:
            require_secure(self.url, "--console-url")
            if urlsplit(self.url).path.strip("/"):
                raise InputError(
                    "--console-url has a path.",
                    "Give --console-url as https://NAME:PORT, with no path.",
                )

    def origin(self, port: int) -> str:
        """Return the console's origin, spelt as a browser sends it."""
        url = urlsplit(self.url or f"http{'s' * bool(self.tls)}://{self.bind._replace(port=port)}")
        usual = ":443" if url.scheme == "https" else ":80"
        return f"{url.scheme}://{url.netloc.lower().removesuffix(usual)}"
