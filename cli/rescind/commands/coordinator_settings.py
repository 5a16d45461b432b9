"""The options of `rescind coordinator`, and the settings that they make."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rescind.commands.options import address_of
from rescind_core.errors import InputError

if TYPE_CHECKING:
    from rescind_coordinator.auth.ca import OwnAuthority
    from rescind_coordinator.console.settings import ConsoleSettings, Provider
    from rescind_coordinator.webhook.sender import WebhookSettings


def _setting(name: str, metavar: str, help: str) -> typer.models.OptionInfo:
    variable = "RESCIND_" + name.upper().replace("-", "_")
    option: typer.models.OptionInfo = typer.Option(
        f"--{name}", metavar=metavar, envvar=variable, help=help
    )
    return option


Database = Annotated[
    str | None,
    _setting(
        "database",
        "URL",
        "A PostgreSQL database to use in place of SQLite, as postgresql://USER@HOST/NAME. Give "
        "it on every run.",
    ),
]
PublicAddress = Annotated[
    str,
    _setting(
        "address",
        "HOST:PORT",
        "The address at which silos reach the coordinator. It goes into invitations and the "
        "TLS certificate.",
    ),
]
Listen = Annotated[
    str | None,
    _setting(
        "listen",
        "HOST:PORT",
        "The address to listen on. By default, the port of --address on every interface, or "
        "on loopback alone if --address is loopback.",
    ),
]
Ca = Annotated[
    Path | None,
    _setting(
        "ca",
        "FILE",
        "The PEM certificate of your own issuing CA, in place of one that Rescind creates. "
        "Only the first run uses it.",
    ),
]
CaKey = Annotated[Path | None, _setting("ca-key", "FILE", "The private key for --ca, in PEM.")]
Console = Annotated[
    str,
    _setting(
        "console",
        "HOST:PORT",
        "The address that the web console listens on, or `off` for no console.",
    ),
]
ConsoleUrl = Annotated[
    str | None,
    _setting(
        "console-url",
        "URL",
        "The console's https:// address as browsers open it, if that differs from --console.",
    ),
]
ConsoleCertificate = Annotated[
    Path | None,
    _setting(
        "console-certificate",
        "FILE",
        "The console's TLS certificate, in PEM. It is required unless the console listens on "
        "loopback.",
    ),
]
ConsoleKey = Annotated[
    Path | None,
    _setting("console-key", "FILE", "The private key for --console-certificate, in PEM."),
]
OidcIssuer = Annotated[
    str | None,
    _setting(
        "oidc-issuer", "URL", "The OpenID Connect provider, for single sign-on to the console."
    ),
]
OidcClientId = Annotated[
    str | None, _setting("oidc-client-id", "ID", "The console's client id at that provider.")
]
OidcSecretFile = Annotated[
    Path | None,
    _setting("oidc-secret-file", "FILE", "A file that holds the console's client secret."),
]
WebhookUrl = Annotated[
    str | None,
    _setting(
        "webhook-url",
        "URL",
        "An https:// address to call when an alert of the console's Overview appears or ends. If "
        "it holds a secret, use the variable or --webhook-url-file.",
    ),
]
WebhookUrlFile = Annotated[
    Path | None, _setting("webhook-url-file", "FILE", "A file that holds the webhook's address.")
]
WebhookSecretFile = Annotated[
    Path | None,
    _setting(
        "webhook-secret-file",
        "FILE",
        "A file that holds the secret with which the webhook's calls are signed. By default, the "
        "coordinator writes one to webhook.secret in its state folder.",
    ),
]
WaitForAbsent = Annotated[
    int,
    _setting(
        "wait-for-absent",
        "SECONDS",
        "How long to wait for a disconnected silo before a round goes on without it.",
    ),
]
WaitForAnswer = Annotated[
    int,
    _setting(
        "wait-for-answer",
        "SECONDS",
        "How long a connected silo may take over one step of a round, its training included.",
    ),
]


def authority(ca: Path | None, key: Path | None) -> "OwnAuthority | None":
    from rescind_coordinator.auth.ca import OwnAuthority

    _require_together({"--ca": ca, "--ca-key": key})
    return OwnAuthority(_read(ca), _read(key)) if ca and key else None


def provider(
    issuer: str | None, client_id: str | None, secret_file: Path | None
) -> "Provider | None":
    from rescind_coordinator.console.settings import Provider

    _require_together(
        {"--oidc-issuer": issuer, "--oidc-client-id": client_id, "--oidc-secret-file": secret_file}
    )
    if not (issuer and client_id and secret_file):
        return None
    return Provider(issuer=issuer, client_id=client_id, client_secret=_line_of(secret_file))


def console(
    bind: str,
    url: str | None,
    certificate: Path | None,
    key: Path | None,
    provider: "Provider | None",
) -> "ConsoleSettings | None":
    from rescind_coordinator.console.settings import ConsoleSettings

    _require_together({"--console-certificate": certificate, "--console-key": key})
    if bind == "off":
        return None
    tls = (certificate, key) if certificate and key else None
    return ConsoleSettings(bind=address_of("--console", bind), url=url, tls=tls, provider=provider)


def webhook(
    url: str | None, url_file: Path | None, secret_file: Path | None
) -> "WebhookSettings | None":
    from rescind_coordinator.webhook.sender import WebhookSettings

    if url and url_file:
        raise InputError("Both --webhook-url and --webhook-url-file are set.", "Set only one.")
    if not (url or url_file):
        if secret_file:
            raise InputError(
                "--webhook-secret-file is set, but there is no webhook.",
                "Add --webhook-url or --webhook-url-file.",
            )
        return None
    return WebhookSettings(
        url=_line_of(url_file) if url_file else (url or "").strip(),
        secret=_line_of(secret_file).encode() if secret_file else None,
    )


def _require_together(options: dict[str, object]) -> None:
    missing = [name for name, value in options.items() if not value]
    if missing and any(options.values()):
        raise InputError(
            f"{', '.join(options)} go together, and only some of them are set.",
            f"Add {' and '.join(missing)}, or set none of these options.",
        )


def _line_of(path: Path) -> str:
    return _read(path).decode("utf-8-sig", "replace").strip()


def _read(path: Path) -> bytes:
    from rescind_core.file_errors import explained

    with explained(path):
        return path.read_bytes()
